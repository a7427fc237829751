# Without the hook, a lost ring is like a crash with synchronous_commit off.  It needs consent, but
# no new timeline, repair or rewind.  If the ring turns up again, nothing applies it.
# Needs an unpatched server.
use strict;
use warnings FATAL => 'all';

use File::Copy qw(move);
use File::Path qw(remove_tree);
use NvwalTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = NvwalTest->create(
	'main',
	conf => 'wal_keep_size = 64MB',
	init => [ has_archiving => 1, extra => ['--wal-segsize=1'] ]);
my $away = PostgreSQL::Test::Utils::tempdir() . '/ring';
$node->backup('base');

note 'consent';
my $standby =
  $node->standby('standby', ring_dir => PostgreSQL::Test::Utils::tempdir());
my $note = $node->commit_in_ring;
my $nonce = $node->crash_losing_ring;
unlike($node->refuses(qr/is missing.*discard_ring = '$nonce'/s, 'with none'),
	qr/standby/, 'no standby can help');
$node->append_conf('postgresql.conf', 'nvwal.on_lost_ring = discard');
$node->starts_with(qr/discarded ring $nonce.*All of them can go on/s,
	'with nvwal.on_lost_ring');
is( $node->count_of($note) . ' '
	  . $node->control("Latest checkpoint's TimeLineID"),
	'0 1',
	'the commits are lost, on the same timeline');
$standby->equals($node, 'and the standby goes on');

# The ring's last commits are in a segment of their own.  That is all that an archive would lack.
note 'a discarded ring turns up again';
$node->sql("SELECT pg_switch_wal(); INSERT INTO t (note) VALUES ('kept')");
my $segment = $node->sql('SELECT pg_walfile_name(pg_switch_wal())');
$node->until_true("last_archived_wal >= '$segment' FROM pg_stat_archiver");
($note, my $ring) = $node->crash_with_commits;
move($ring, $away) or die "move: $!";
$node->pg_nvwal('discard');
system_or_bail('cp', $away, $ring);
like(
	($node->pg_nvwal('status'))[1],
	qr/state: +clean/,
	'pg_nvwal does not ask for it');
$node->starts_with(qr/set the ring aside/, 'a start sets it aside');
is($node->count_of($note), 0, 'and does not apply it');
$node->sql(
	"INSERT INTO t (note) VALUES ('in its place'); SELECT nvwal_drain()");
$standby->catch_up($node);

for my $case ([ 'the archive alone', 0 ],
	[ 'the archive and pg_wal', 1, glob $node->data_dir . '/pg_wal/0*' ])
{
	my ($name, $later_rows, @segments) = @$case;
	my $copy = NvwalTest->new($name =~ tr/ /_/r);
	$copy->init_from_backup($node, 'base', has_restoring => 1, standby => 0);
	$copy->configure(conf => 'archive_mode = off');
	remove_tree($copy->data_dir . '/pg_wal', { keep_root => 1 });
	system_or_bail('cp', $_, $copy->data_dir . '/pg_wal') for @segments;
	system_or_bail('cp', $away, $copy->ring_dir . $ring =~ s{.*/}{/}r);
	$copy->start;
	$copy->until_true('NOT pg_is_in_recovery()');
	is( join(' ', map { $copy->count_of($_) } 'kept', $note, 'in its place'),
		"1 0 $later_rows",
		"nor does a restore from $name");
	$copy->stop;
}

note 'a failover, and pg_rewind';
$node->append_conf('postgresql.conf', 'archive_mode = off');
$standby->append_conf('postgresql.conf',
	"archive_mode = off\nnvwal.on_lost_ring = discard");
$_->restart for $node, $standby;
$standby->catch_up($node);
$standby->promote;
$node->sql("INSERT INTO t (note) VALUES ('diverged'); SELECT nvwal_drain()");
$node->commit_in_ring;
$node->crash_losing_ring;
like(
	join('|', $node->rewind_from($standby)),
	qr/^0\|.*discarded ring.*rewinding from/s,
	'its single-user mode discards the ring');
$node->configure;
$node->point_at($standby);
$node->start;
$node->equals($standby, 'and the node rejoins');

note 'a failover, and a start as a standby';
$node->promote;
$node->sql('CHECKPOINT');
$standby->stop;
$standby->rewind_from($node);
$standby->configure;
$standby->point_at($node);
$standby->start;
$node->pause_drain;
$standby->equals($node, 'the roles are swapped');
$node->commit_in_ring;
$node->crash_losing_ring;
$standby->promote;
$node->point_at($standby);
$node->starts_with(qr/discarded ring/, 'the setting applies there too');
$node->equals($standby, 'and the node rejoins with no rewind');
$_->stop for $node, $standby;

done_testing();
