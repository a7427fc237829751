# A stage keeps the caller's servers out, and leaves nothing behind but the
# logs of a failure.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;

my $top = PostgreSQL::Test::Utils::tempdir_short();
my $device = "$top/the dévice";
mkdir $_ for $device, "$top/s";
delete @ENV{qw(NVWAL_KEEP NVWAL_MEDIUM)};
@ENV{qw(NVWAL_TMPDIR NVWAL_DIR)} = ("$top/s", $device);

my @stage = qw(scripts/stage.sh --installed pg_config --ring);

sub leftovers
{
	return [ grep { !/^\.\.?$/ } map { slurp_dir($_) } "$top/s", $device ];
}

{
	local $ENV{PGHOST} = "$top/not-ours";
	command_like(
		[
			@stage, 'sh',
			'-c', 'echo "[$PGHOST] $NVWAL_MEDIUM $NVWAL_RING_DIR"'
		],
		qr{^\[\] pmem \Q$device\E/nvwal\.},
		'PGHOST is dropped, and NVWAL_DIR is taken for pmem');
}
is_deeply(leftovers(), [], 'success leaves nothing');

# pg_ctl detaches the server, so the signal does not reach it.
my ($output) = run_command(
	[
		@stage, 'sh', '-ec', q{
			data=$NVWAL_STAGE/work/data
			initdb --no-sync "$data" >&2
			pg_ctl start -D "$data" -o "-h '' -k $data" -l "$NVWAL_STAGE/logs/log" >&2
			head -n 1 "$data/postmaster.pid"
			kill -TERM $PPID}
	]);
like($output, qr/^\d+$/, 'a server was running at the interruption');
ok(!-e "/proc/$output/exe", 'an interruption stops it');
is_deeply(leftovers(), [], 'an interruption leaves nothing');

{
	local $ENV{NVWAL_DIR} = "$top/absent";
	command_fails_like(
		[ @stage, 'true' ],
		qr/hint: Set NVWAL_DIR/,
		'a missing NVWAL_DIR');
}
command_fails_like(
	[ @stage, 'scripts/test.sh', 't/absent.pl' ],
	qr/there is no test "t\/absent.pl"/,
	'a misspelt test');
is_deeply(leftovers(), [], 'bad input leaves nothing');

command_fails_like(
	[ @stage, 'sh', '-c', 'touch "$NVWAL_STAGE/logs/clue"; false' ],
	qr{the logs are in \Q$top\E/s/nvwal\.\w+/logs},
	'a failure says where the logs are');
is_deeply([ map { s{.*/nvwal\.\w+/}{}r } glob "$top/s/*/* $top/s/*/*/*" ],
	[qw(logs logs/clue)], 'a failure keeps only the logs');

done_testing();
