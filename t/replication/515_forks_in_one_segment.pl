# A standby that was down follows several new timelines that began in one segment.  With
# archiving on, each renames the file of the one before.
# Needs the hook, and the fixes that come with it.
use strict;
use warnings FATAL => 'all';

use NvwalTest qw(eventually);
use PostgreSQL::Test::Utils;
use Test::More;

my $primary = NvwalTest->create(
	'primary',
	init => [ has_archiving => 1 ],
	conf => 'wal_keep_size = 64MB');
my $standby = $primary->standby('standby');
my %forks = (
	discard => sub {
		$primary->crash_losing_ring;
		$primary->pg_nvwal('discard');
		$primary->start;
	},
	promotion => sub {
		$primary->crash;
		$primary->set_standby_mode;
		$primary->start;
		$primary->promote;
	});

for my $kinds (
	[qw(discard discard discard)], [qw(discard promotion)],
	[qw(promotion discard)], [qw(promotion promotion)])
{
	$primary->sql('SELECT pg_switch_wal()');
	$primary->sql('INSERT INTO t DEFAULT VALUES');
	$standby->catch_up($primary);
	$standby->stop;
	for my $kind (@$kinds)
	{
		$primary->sql('INSERT INTO t DEFAULT VALUES; SELECT nvwal_drain()');
		$forks{$kind}->();
	}
	my $segment =
	  substr $primary->sql('SELECT pg_walfile_name(pg_current_wal_lsn())'), 8;
	is( scalar(() = glob $primary->data_dir . "/pg_wal/*$segment.partial"),
		scalar @$kinds,
		"@$kinds: each leaves a renamed file");
	$standby->start;
	$standby->equals($primary, "@$kinds: the standby follows");
}

note
  'a recovery stops early, so that its timeline begins before the last one did';
$primary->backup('early');
$standby->equals($primary, 'the standby is in the segment of both forks');
$standby->stop;
$primary->sql("SELECT pg_create_restore_point('early')");
$primary->sql("INSERT INTO t (note) VALUES ('undone')");
$forks{promotion}->();
my $last_segment =
  $primary->sql('SELECT pg_walfile_name(pg_current_wal_lsn())');
$primary->crash;

my $restored = NvwalTest->new('restored');
$restored->init_from_backup($primary, 'early');
$restored->configure;
$restored->enable_archiving;
system_or_bail(
	'cp',
	glob($primary->data_dir . "/pg_wal/{*.history,$last_segment}"),
	$restored->data_dir . '/pg_wal');
$restored->append_conf('postgresql.conf',
	"recovery_target_name = early\nrecovery_target_action = promote");
$restored->set_standby_mode;
$restored->start;
$restored->until_true('NOT pg_is_in_recovery()');
ok( -e $restored->data_dir . "/pg_wal/$last_segment.partial",
	'the renamed file has WAL that the recovery left out');

my $offset = -s $standby->logfile;
$standby->point_at($restored);
$standby->enable_restoring($restored, 1);
$standby->start;
eventually(
	'the walsender to answer',
	sub {
		slurp_file($standby->logfile, $offset) =~ /has already been removed/
		  || $standby->count_of('undone');
	});
is($standby->count_of('undone'), 0, 'the standby is not sent that WAL');
$restored->sql('SELECT pg_switch_wal()');
$standby->equals($restored, 'so it can follow through the archive');
$_->stop for $standby, $restored;

done_testing();
