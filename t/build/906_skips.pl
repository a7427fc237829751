# In CI, a skip that is not expected for the major is a failure.

use strict;
use warnings FATAL => 'all';

use NvwalTest qw(run_program);
use PostgreSQL::Test::Utils;
use Test::More;

my $top = PostgreSQL::Test::Utils::tempdir_short();
my $tests = 0;

# Returns the path of a test with this code.
sub write_test
{
	my ($code, $suffix) = @_;
	my $path = "$top/" . ++$tests . ($suffix // '') . '.pl';
	append_to_file($path, "use Test::More; $code; done_testing();\n");
	return $path;
}

# Returns "PASS" or "FAIL", and then the standard error.
sub verdict
{
	my ($ci, $major, $test) = @_;
	local @ENV{qw(CI PG_MAJOR)} = ($ci, $major);
	my ($status, undef, $errors) =
	  run_program(qw(prove --norc --exec scripts/tap.sh), $test);
	return ($status == 0 ? 'PASS' : 'FAIL') . "\n$errors";
}

my %skips = (
	'a whole file' => 'plan skip_all => "%s"',
	'one test' => 'pass; SKIP: { skip "%s", 1 }',
	'a subtest' => 'subtest inner => sub { plan skip_all => "%s" }');
for my $what (sort keys %skips)
{
	my $lacking = write_test(sprintf($skips{$what}, 'no mounts'), '_root');
	my $old = write_test(sprintf $skips{$what}, 'PostgreSQL 15 lacks it');

	is(verdict('', 18, $lacking), "PASS\n", "$what may skip outside CI");
	like(
		verdict('true', $_, $lacking),
		qr/^FAIL\nerror: \Q$lacking\E has a skip.*: no mounts$/m,
		"but not in CI, on $_") for 15, 18;
	is(verdict('true', 15, $old), "PASS\n", "$what may skip what 15 lacks");
	like(verdict('true', 18, $old), qr/^FAIL.*15 lacks it/s, 'but not on 18');
}
like(
	verdict('true', 15, write_test('plan "skip_all"')),
	qr/^FAIL.*has a skip/s,
	'a skip without a reason is not expected');
is(verdict('true', 18, write_test('pass "a name with # skip in it"')),
	"PASS\n", "a test's name is no skip");
like(verdict('', 18, write_test('pass; END { $? = 3 }')),
	qr/^FAIL/, "a test's exit status still counts");

delete $ENV{NVWAL_KEEP};
@ENV{qw(CI NVWAL_TMPDIR)} = ('true', $top);
command_checks_all(
	[
		qw(scripts/stage.sh --installed pg_config sh -ec), q{
			printf '%s\n' '\echo ok 1 # SKIP no pgTAP' >sql/skips.sql
			{ cat sql/skips.sql; echo 'ok 1 # SKIP no pgTAP'; } >expected/skips.out
			scripts/test.sh sql/skips.sql}
	],
	1,
	[qr/All 1 tests passed/],
	[qr{sql/skips\.sql has a skip.*: no pgTAP}],
	'a skip in an SQL test');

done_testing();
