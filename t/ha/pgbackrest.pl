# After a lost ring, pgBackRest's restore equals the primary, also over the old node.
use strict;
use warnings FATAL => 'all';

use NvwalTest qw(run_program);
use PostgreSQL::Test::Utils;
use Test::More;

my ($version) = (run_program(qw(pgbackrest version)))[1] =~ /(\d+\.\d+)/
  or die 'could not run pgbackrest';
my %FIRST_TO_SUPPORT = (15 => 2.41, 17 => 2.53, 18 => 2.55);
plan skip_all =>
  "pgBackRest $version does not support PostgreSQL $ENV{PG_MAJOR}; use PG_MAJOR=15"
  if $version < $FIRST_TO_SUPPORT{ $ENV{PG_MAJOR} };

my $top = PostgreSQL::Test::Utils::tempdir();
my @pgbackrest = ('pgbackrest', "--config=$top/conf", '--stanza=main');
append_to_file("$top/conf", <<"CONF");
[global]
repo1-path=$top/repository
repo1-retention-full=9
lock-path=$top/locks
spool-path=$top/spool
log-level-file=off
compress-type=lz4
start-fast=y
CONF

sub pgbackrest
{
	my ($node, @arguments) = @_;
	push @arguments, '--pg1-path=' . $node->data_dir;
	push @arguments, '--pg1-socket-path=' . $node->host,
	  '--pg1-port=' . $node->port
	  if $arguments[0] ne 'restore';
	my ($status, $out, $err) = run_program(@pgbackrest, @arguments);
	die "pgbackrest @arguments failed: $out$err" if $status != 0;
	return;
}

my $restores = 0;

sub restored
{
	my (@options) = @_;
	my $node = NvwalTest->new('restored_' . ++$restores);
	pgbackrest($node, 'restore', '--archive-mode=off', @options);
	$node->append_conf('postgresql.conf', 'port = ' . $node->port);
	return $node;
}

# Commit some rows, and assert that a restore into an empty directory has them all.
sub restore_equals
{
	my ($primary, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	$primary->sql("INSERT INTO t (note) VALUES ('new');\n" x 30);
	pgbackrest($primary, 'check');
	my $node = restored();
	$node->start;
	$node->until_true('NOT pg_is_in_recovery()');
	is($node->rows_digest, $primary->rows_digest, $name);
	return $node->stop;
}

# Restore over a stopped or crashed node, and assert that it follows the primary.
sub delta_follows
{
	my ($node, $primary, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	pgbackrest($node, qw(restore --delta --type=standby));
	is_deeply([ glob $node->data_dir . '/pg_replslot/*' ],
		[], "$name: a delta restore leaves no marker or note");
	$node->point_at($primary);
	$node->start;
	return $node->equals($primary, "$name: it has the primary's rows");
}

my $primary = NvwalTest->create(
	'one',
	init => [ extra => ['--wal-segsize=1'] ],
	conf => "wal_keep_size = 64MB");
pgbackrest($primary, 'stanza-create');
$primary->append_conf('postgresql.conf',
	"archive_mode = on\narchive_command = '@pgbackrest --pg1-path=\"\$PWD\" archive-push %p'"
);
$primary->restart;
pgbackrest($primary, 'backup', '--type=full');
my $standby = $primary->standby('two');

for my $bytes (0, 2_500_000)
{
	note "a discard, with $bytes more bytes in the ring";
	$primary->sql(
		"INSERT INTO t (note) VALUES ('drained'); SELECT nvwal_drain()");
	$primary->pause_drain;
	$primary->sql(
		"SELECT pg_logical_emit_message(true, '', repeat('x', $bytes))");
	my $lost = $primary->commit_in_ring;
	$standby->catch_up($primary);
	$primary->crash_losing_ring;
	$primary->pg_nvwal('discard');
	$primary->start;
	is($primary->count_of($lost) . '|' . $standby->count_of($lost),
		'0|10', 'the standby is past the fork');
	restore_equals($primary,
		'a restore from the old backup equals the primary');
	$standby->crash;

	# The archive would lead it onto the new timeline before it reads its own WAL.
	$standby->append_conf('postgresql.auto.conf', "restore_command = ''");
	like(
		$standby->start_until_stopped,
		qr/goes past the fork|requested timeline \d+ does not contain/,
		'restarted, the standby stops');
	delta_follows($standby, $primary, 'that standby');
}
pgbackrest($primary, 'backup', '--type=incr');
restore_equals($primary,
	'so does one from an incremental backup across the forks');

# What the old primary has been through when it is restored.
my %STATES = (
	crashed => sub { },
	discarded => sub { shift->pg_nvwal('discard') },
	'under repair' => sub {
		my ($node) = @_;
		$node->point_at($node);
		$node->start_until(qr/under repair by streaming.*waiting for WAL/s);
		$node->crash;
	});

for my $where ('behind', 'past')
{
	for my $state (sort keys %STATES)
	{
		my $name = "the old primary, $state and $where the fork";
		note $name;
		my $old = $primary;

		# The checkpoint that follows a promotion would drain the ring.
		$old->sql('CHECKPOINT');
		my $note = $old->commit_in_ring;
		$standby->catch_up($old);
		if ($where eq 'past')
		{
			$standby->promote;
			$old->sql("INSERT INTO t (note) VALUES ('diverged')");
			pgbackrest($old, 'check');
			$old->commit_in_ring;
		}
		$old->crash_losing_ring;
		$standby->promote if $where eq 'behind';
		($primary, $standby) = ($standby, $old);
		$STATES{$state}->($old);
		restore_equals($primary, 'a restore equals the new primary');
		delta_follows($old, $primary, $name);
		is($old->count_of($note) . '|' . $old->count_of('diverged'),
			'10|0', "$name: the commits of its ring are back");
	}
}

$standby->stop;

note
  'the data directory is lost, while pg_wal, the archive and the ring are not';
pgbackrest($primary, 'backup', '--type=full');
my ($last, $ring) = $primary->crash_with_commits;

sub has_last_commits
{
	my ($node, $name) = @_;
	$node->start;
	$node->until_true('NOT pg_is_in_recovery()');
	is($node->count_of($last), 10, $name);
	return $node->stop;
}

my $copy = restored();
system_or_bail(
	'cp',
	glob($primary->data_dir . '/pg_wal/0*'),
	$copy->data_dir . '/pg_wal');
has_last_commits($copy, "a restore to the end has the ring's commits");

note 'an offline backup of a crashed cluster';
pgbackrest($primary, 'backup', '--type=full', '--no-online');
$copy = restored('--type=none');
$copy->configure(ring_dir => $primary->ring_dir);
rename $ring, "$ring.away" or die "rename: $!";
$copy->refuses(
	qr/ring file "\Q$ring\E" is missing/,
	'away from its ring, it names it');
rename "$ring.away", $ring or die "rename: $!";
has_last_commits($copy, 'beside its ring, it has every commit');

done_testing();
