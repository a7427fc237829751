# The files in monitoring/, from live servers through the exporter to alerts.
# Needs the hook
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin, "$FindBin::RealBin/../ha";

use Daemon qw(http_get json_get patiently);
use IPC::Run;
use List::Util qw(uniq);
use Monitoring qw(start_exporter start_prometheus);
use NvwalTest;
use PostgreSQL::Test::Utils;
use Test::More;

command_ok([ 'promtool', qw(check rules monitoring/alerts.yaml) ],
	'promtool accepts the rules');
command_ok([ 'promtool', qw(test rules t/monitoring/alerts_test.yaml) ],
	'and their unit tests pass');

my $primary = NvwalTest->create('primary');
$primary->sql('CREATE ROLE exporter LOGIN IN ROLE pg_monitor');
my $standby = $primary->standby('standby', medium => 'block');
$standby->expect_standby_ring($primary);

my %exporter = map { $_->name => start_exporter($_) } $primary, $standby;

# Returns the text of the nvwal metrics, and their values by name and labels.
sub scrape
{
	my ($name) = @_;

	# After a restart, the exporter's first scrape finds its connection closed.
	my $all = patiently(
		'the exporter',
		sub {
			my $page = http_get("$exporter{$name}/metrics") // '';
			return $page =~ /^pg_up 1$/m && $page;
		});
	like(
		$all,
		qr/^pg_exporter_last_scrape_error 0$/m,
		"$name: every query works");
	my $text = join '', grep { /^(# \w+ )?nvwal_/ } split /^/, $all;
	return (
		$text,
		{
			$text =~ s/,?server="[^"]*"//gr =~ s/\{\}//gr =~
			  /^(nvwal_.*) (\S+)$/mg
		});
}

$primary->commit_in_ring;
$standby->catch_up($primary);
my ($text, $value) = scrape('primary');
ok(IPC::Run::run([ 'promtool', qw(check metrics) ], '<', \$text),
	'promtool accepts the metrics');
is( scalar uniq(map { s/(_bucket|_sum|_count)?(\{.*)?$//r } keys %$value),
	scalar(
		() =
		  slurp_file('monitoring/queries.yaml') =~
		  /usage: (?:GAUGE|COUNTER|HISTOGRAM)/g),
	'every metric is there');
is( $value->{
		'nvwal_ring_active{inactive_reason="",medium="emulated",mode="mapped"}'
	},
	1,
	'the ring is active');
cmp_ok($value->{"nvwal_status_$_"}, '==', $primary->status($_), "$_ is right")
  for qw(size_bytes used_bytes undrained_bytes);
is( $value->{nvwal_undrained_commits},
	$primary->status('undrained_commits'),
	'undrained_commits is right');
cmp_ok($value->{nvwal_undrained_age_seconds}, '>', 0, 'and they have an age');
is($value->{'nvwal_fallbacks_commits_total{reason="ring_full"}'},
	0, 'fallbacks have reasons');
cmp_ok(
	$value->{nvwal_status_drained_lsn_bytes}, '==',
	$primary->status("drained_lsn - '0/0'"), 'drained_lsn is right');
cmp_ok(
	$value->{"nvwal_${_}_total"},
	'==', $primary->counter($_),
	"$_ is right") for qw(ring_commits fallback_commits persist_bytes);
cmp_ok(
	$value->{
		'nvwal_walsender_buffer_read_bytes_total{application_name="standby"}'
	},
	'>', 0,
	"the standby's walsender has hits");

($text, $value) = scrape('standby');
like(
	$text,
	qr/^# TYPE nvwal_commit_wait_seconds histogram$/m,
	'the waits are a histogram');
is( $value->{'nvwal_commit_wait_seconds_bucket{path="ring",le="+Inf"}'},
	$value->{'nvwal_commit_wait_seconds_count{path="ring"}'},
	'whose last bucket has them all');
cmp_ok($value->{'nvwal_commit_wait_seconds_sum{path="ring"}'},
	'>', 0, 'and which has their sum');
is( $value->{
		'nvwal_ring_active{inactive_reason="",medium="block",mode="staged"}'},
	1,
	"the standby's ring is active");
cmp_ok($value->{nvwal_ring_commits_total}, '>', 0, 'and acknowledges');

note 'alerts, which count here as soon as they are pending';
my $prometheus = start_prometheus(%exporter);

sub alerts
{
	my ($instance) = @_;
	return join ' ', sort map { $_->{labels}{alertname} }
	  grep                    { $_->{labels}{instance} eq $instance }
	  @{ json_get("$prometheus/api/v1/alerts")->{data}{alerts} };
}

sub is_raised
{
	my ($instance, $alert, $cause) = @_;
	return ok(patiently($alert, sub { alerts($instance) =~ /\b$alert\b/ }),
		"$cause raises $alert");
}

is_raised('primary', 'NvwalMediumNotDurable', 'an emulated ring');
is_raised('primary', 'NvwalDrainLagging', 'a stopped WAL writer');
$primary->resume_drain;
ok( patiently(
		'calm',
		sub {
			alerts('primary') eq 'NvwalMediumNotDurable'
			  && alerts('standby') eq '';
		}),
	'healthy nodes raise nothing else');

unlink $primary->status('ring_file') or die "unlink: $!";
is_raised('primary', 'NvwalRingNotActive', 'a deleted ring');
$primary->sql("INSERT INTO t (note) VALUES ('slow');\n" x 10);
is_raised('primary', 'NvwalCommitsFallingBack', 'committing without it');

my $home = PostgreSQL::Test::Utils::tempdir();
for my $node ($standby, $primary)
{
	$node->append_conf('postgresql.conf',
		"nvwal.directory = '$home/unmounted/nvwal'");
	$node->restart;
	($text, $value) = scrape($node->name);
	like(
		$text,
		qr/^nvwal_ring_active\{inactive_reason="nvwal.directory is missing".*\} 0$/m,
		$node->name . ': a start without a ring says why');
	is($value->{nvwal_status_size_bytes}, 0, 'and reports a size of 0');
}
is_raised('standby', 'NvwalRingNotActive', 'a missing directory');

$standby->append_conf('postgresql.conf', "shared_preload_libraries = ''");
$standby->restart;
is_raised('standby', 'NvwalMetricsMissing', 'a restart without the library');

done_testing();
