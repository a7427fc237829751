# Copies of a running primary's files, which take its marker along.
use strict;
use warnings FATAL => 'all';

use NvwalTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $primary = NvwalTest->create('primary', init => [ has_archiving => 1 ]);
$primary->sql('CREATE EXTENSION amcheck; CREATE EXTENSION pg_buffercache');

# Run the code while the primary can change none of its files.
sub frozen
{
	my ($code) = @_;
	my @processes = (
		$primary->{_pid},
		grep { $_ != $primary->{paused} } $primary->children);
	kill 'STOP', @processes;
	my $done = eval { $code->(); 1 };
	kill 'CONT', @processes;
	die $@ unless $done;
	return;
}

# Of a frozen server, cp is as atomic as a filesystem snapshot.
sub snapshot
{
	my ($name) = @_;
	my $copy = NvwalTest->new($name);
	frozen(
		sub {
			system('cp', '-a', $primary->data_dir, $copy->data_dir) == 0
			  or die 'could not copy the data directory';
		});
	unlink $copy->data_dir . '/postmaster.pid';
	$copy->configure(
		ring_dir => $primary->ring_dir,
		conf => "archive_mode = off\nport = " . $copy->port);
	ok(-d $copy->marker, "$name: the copy has the marker");
	return $copy;
}

sub is_sound
{
	my ($copy) = @_;
	command_ok(
		[
			qw(pg_amcheck --heapallindexed --table=t),
			$copy->connstr('postgres')
		],
		$copy->name . ': pg_amcheck finds nothing');
	return $copy->expect_ring;
}

note 'the low-level backup API';
my $session = $primary->background_psql('postgres');
$session->query_safe("SELECT pg_backup_start('low level', fast => true)");
my $note = $primary->commit_in_ring;
my $backup = snapshot('backup');
my $label = $session->query('SELECT labelfile FROM pg_backup_stop()');
$session->quit;
append_to_file($backup->data_dir . '/backup_label', $label);
$backup->enable_restoring($primary, 0);
$backup->starts_with(qr/did not apply ring .*It has a backup_label file/s,
	'the restore lets go of the ring');
$backup->until_true('NOT pg_is_in_recovery()');
is($backup->count_of($note), 10, 'and gets the commits from the archive');
is_sound($backup);
$backup->stop;

note 'a snapshot, with some data pages written and some commits not drained';
my $drained = $primary->commit_in_ring(300);
$primary->sql('SELECT pg_buffercache_evict_all(); SELECT nvwal_drain()');
$note = $primary->commit_in_ring;
my $nonce = $primary->status('nonce');
my $copy = snapshot('snapshot');
frozen(
	sub {
		$copy->refuses(qr/is in use.*nvwal\.discard_ring = '$nonce'/s,
			'beside the running primary');
	});

$copy->append_conf('postgresql.conf', "nvwal.discard_ring = '$nonce'");
$copy->starts_with(qr/WARNING:  discarded ring $nonce/,
	'a discard lets it start');
is($copy->count_of($drained), 300, 'it has every drained commit');
is($copy->count_of($note), 0, 'and none of the others');
is_sound($copy);
$copy->stop;

note 'a snapshot that is restored after its ring has gone';
$copy = snapshot('later');
$primary->crash;
$primary->start;
is($primary->count_of($note), 10, "the copies left the primary's ring alone");
$primary->stop;
$copy->refuses(qr/ring file ".*$nonce\.ring" is missing/, 'later');
is(($copy->pg_nvwal('discard'))[0], 0, 'pg_nvwal discard works');
$copy->start;
is($copy->count_of($drained), 300, 'the copy has every drained commit');
is_sound($copy);

done_testing();
