# The demo and the benchmark run to the end, and the benchmark reports only
# what it can stand behind.  Their figures mean nothing on a test server.

use strict;
use warnings FATAL => 'all';

use JSON::PP;
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => 'PostgreSQL 16 of conda-forge cannot be copied for a demo'
  if ($ENV{SERVER} // '') eq '16';

my $top = PostgreSQL::Test::Utils::tempdir_short();
my $device = "$top/Zoë's device";
my $json = "$top/résults 1.json";
mkdir $device;
delete $ENV{NVWAL_KEEP};
@ENV{qw(NVWAL_TMPDIR NVWAL_DIR NVWAL_MEDIUM)} = ($top, $device, 'emulated');

# The demo begins on a copy of an installed server, if that is an unpatched one.
{
	local @ENV{qw(SERVER CCACHE_DISABLE)} = ('pg_config', 1);
	my @first_part = ('scripts/demo-unpatched.sh');

	if ($ENV{HOOK} eq 'no')
	{
		command_checks_all(
			\@first_part,
			0,
			[
				qr/An unpatched server: PostgreSQL \d+/,
				qr/EMULATED/,
				qr/one INSERT +stock +\d+ commits.* times/
			],
			[qr/Building nvwal\n==> The rest of the demo/],
			'demo on an unpatched server');

		# All the rest needs the hook.
		done_testing();
		exit;
	}
	command_checks_all(
		\@first_part, 0, [qr/\A\z/],
		[qr/Found no unpatched PostgreSQL/],
		'demo goes on without an unpatched server');
}

my @stage = qw(scripts/stage.sh --installed pg_config --ring);
my @bench =
  (@stage, qw(bench/run.py --workloads loop --rounds 2), '--json', $json);

command_checks_all(
	[ @stage, qw(python3 bench/demo.py 1) ],
	0,
	[
		qr/SIMULATED cloud volume.*\n +Not shown.*and so root/,
		qr/EMULATED/,
		qr/pairs of runs.*\n.*stock +\d+ commits.* times/,
		qr/Every acknowledged commit came back/,
		qr/hit_ratio +\|/,
		qr/Every acknowledged commit is on the promoted standby/
	],
	[qr/\A\z/],
	'demo');

command_fails_like(
	[ @bench, '--variants', 'ring', '--set', 'nvwal.directory=' ],
	qr/the ring was not in use/,
	'bench refuses a server without a ring');
command_fails_like(
	[ @bench, '--variants', 'ring', '--set', 'synchronous_commit=off' ],
	qr/the ring was not in use.*it took \d+ of/,
	'bench refuses commits that bypass the ring');
command_fails_like(
	[ @bench, '--variants', 'rign' ],
	qr/there is no "rign"; choose from .*ring/,
	'bench lists the variants for a misspelt one');
ok(!-e $json, 'a refused run writes no result');

command_checks_all(
	[ @bench, '--variants', 'ring,async' ],
	0, [ qr/was emulated/, qr{ring / async +\d+\.\d\d} ],
	[qr/round 2 of 2/], 'bench');

my $result = decode_json(slurp_file($json))->{results}[0];
my ($ring, $async) = map {
	[ map { $_->{commits_per_second} } @$_ ]
} @{ $result->{rounds} }{qw(ring async)};
my $median = ($ring->[0] / $async->[0] + $ring->[1] / $async->[1]) / 2;
is(scalar @$ring, 2, 'the warm-up is not reported');
cmp_ok(abs($result->{ratios}[0]{median} - $median),
	'<', 1e-9, 'ratios are taken within each round');

# A data point is a marker that is clipped to its panel, unlike those in the key.
like(
	slurp_file($json =~ s/\.json$/-$_.svg/r),
	qr/^<svg(?=.*<text[^>]*>[^<]*emulated)(?:.*?<g clip-path="[^"]*">\s*<use ){2}/ms,
	"the $_ chart is drawn, and says emulated") for qw(throughput latency);

# The tests run neither as root nor in a Git repository.
{
	local $ENV{NVWAL_CACHE} = "$top/cache";

	command_checks_all(
		[
			@stage,
			qw(bench/run.py --rounds 1 --profile premium --iops 0),
			'--also' => 'wal_writer_delay=10ms,nvwal.size=16MB',
			'--json' => $json
		],
		0,
		[
			qr/simulated.*0\.3 ms a write, unlimited writes and 1,250 MB/,
			qr/"\+1" has wal_writer_delay=10ms, nvwal.size=16MB/,
			qr{ring / async .* >= 0\.92 +(met|MISSED)},
			qr{ring\+1 / async .* >= 0\.92 +(met|MISSED)},
			qr{cloud-block / moved +NOT RUN: .* and so root},
			qr/NOT RUN: there is no Git repository with commit/
		],
		[qr/Measuring loop/],
		'bench shows the targets by default, and says which it could not measure'
	);
}

command_checks_all(
	[
		@stage,
		qw(bench/run.py --variants ring --rounds 1),
		'--workloads' => 'restore,queue',
		'--json' => $json
	],
	0,
	[ qr/restore: .*\n.*\n +ring +[1-9]/, qr/queue: .*\n.*\n +ring +[1-9]/ ],
	[qr/round 1 of 1/],
	'bench runs pg_restore and a job queue');

done_testing();
