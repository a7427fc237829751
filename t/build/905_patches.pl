# The core hook stays small.
use strict;
use warnings FATAL => 'all';

use JSON::PP;
use List::Util qw(sum);
use PostgreSQL::Test::Utils;
use Test::More;

my %limit = (15 => 450, 17 => 340, 18 => 340);
my $header = slurp_file('patches/xlogprovider.h');

# Added and removed lines that are neither blank nor part of a comment.
sub lines_of_code
{
	my ($patch) = @_;
	return scalar grep { m{^[-+](?!--|\+\+)\s*(?!/\*|\*[ /\t-]|\*$)\S} }
	  split /\n/, $patch;
}

for my $major (sort keys %limit)
{
	my $series = join '', $header =~ s/^/+/mgr,
	  map { slurp_file($_) } glob "patches/{,*$major*/}[0-9]-*.patch";
	my $lines = lines_of_code($series);
	ok($lines > 200 && $lines <= $limit{$major},
		"$major has $lines lines of code, of $limit{$major}");
	unlike($series, qr/nvwal|pmem/i, "$major names no provider");
}
cmp_ok(scalar(() = $header =~ /\(\*\w+\) \(/g),
	'<=', 14, 'there are at most 14 callbacks');
cmp_ok(
	sum(map  { slurp_file($_) =~ tr/\n// }
		grep { -f } glob 'patches/* patches/*/*'),
	'<', 2600,
	'and under 2,600 lines in all');
like(
	slurp_file($_),
	qr/\b(No|An)\sextension /,
	"$_ says why no extension will do") for glob 'patches/*.patch';

# With less context on one side, patch looks for a hunk only at that end of the file.
for my $patch (glob 'patches/*.patch patches/*/*.patch')
{
	my @uneven = grep {
		my ($before, $after) = /^((?: .*\n)*)(?s:.*)^[-+].*\n((?: .*\n)*)\z/m;
		!$before || $before =~ tr/\n// != $after =~ tr/\n//;
	} slurp_file($patch) =~ /^@@ .*\n((?:(?!--- a)[-+ ].*\n)+)/mg;
	is("@uneven", '',
		"$patch has as much context before each hunk as after it");
}

my $meta = decode_json(slurp_file('META.json'));
my ($version) = slurp_file('nvwal.control') =~ /default_version = '(.*)'/;
like($_, qr/^\Q$version\E\.\d+$/,
	'META.json has the version of nvwal.control')
  for $meta->{version}, $meta->{provides}{nvwal}{version};

done_testing();
