# A standby that was down follows several new timelines that began in one segment.  With
# archiving on, each renames the file of the one before.
use strict;
use warnings FATAL => 'all';

use NvwalTest;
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
$_->stop for $standby, $primary;

done_testing();
