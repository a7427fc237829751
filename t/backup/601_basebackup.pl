# Every kind of base backup verifies, and starts beside its source with the
# same configuration and a ring of its own.
use strict;
use warnings FATAL => 'all';

use File::Path qw(rmtree);
use NvwalTest  qw(SUMMARIZE);
use PostgreSQL::Test::Utils;
use Test::More;

my $primary = NvwalTest->create(
	'primary',
	init => [ extra => ['--wal-segsize=1'] ],
	conf => SUMMARIZE . "\nwal_keep_size = 64MB");

# Back up a node, just after commits that are only in the primary's ring.
sub back_up
{
	my ($source, $name, @options) = @_;
	my $note = $primary->commit_in_ring;
	$source->catch_up($primary) if $source != $primary;
	$source->backup($name, backup_options => \@options);

	my $path = $source->backup_dir . "/$name";
	my @tar = -f "$path/base.tar" ? '--no-parse-wal' : ();
  SKIP:
	{
		skip "PostgreSQL $ENV{PG_MAJOR}'s pg_verifybackup cannot read tar", 1
		  if @tar && $source->pg_version < 18;
		command_ok([ 'pg_verifybackup', @tar, $path ], "$name: verified");
	}
	unlike(slurp_file("$path/backup_manifest"),
		qr/NVWAL/, "$name: the marker is left out");
	return $note;
}

sub start_copy
{
	my ($source, $name, @init) = @_;
	my $copy = NvwalTest->new($name);
	$copy->init_from_backup($source, $name, @init);

	# These are the values that the copied configuration has already.
	$copy->configure(ring_dir => $primary->ring_dir);
	$copy->start;
	return $copy;
}

sub check_copy
{
	my ($copy, $note) = @_;
	my $name = $copy->name;
	is($copy->count_of($note), 10, "$name: the copy has the commits");
	$copy->expect_ring;
	is(scalar $copy->ring_files, 2, "$name: in a ring of its own");
	$copy->stop;
	$copy->clean_node;
	return;
}

my $note;
for my $method (qw(stream fetch))
{
	$note = back_up($primary, $method, "--wal-method=$method");
	check_copy(start_copy($primary, $method), $note);
}

$note = back_up($primary, 'tar', '--format=tar');
check_copy(start_copy($primary, 'tar', tar_program => 'tar'), $note);

SKIP:
{
	skip 'PostgreSQL 15 has no incremental backups', 1 unless SUMMARIZE;
	$note = back_up($primary, 'incremental',
		'--incremental=' . $primary->backup_dir . '/stream/backup_manifest');
	my $combined = $primary->backup_dir . '/combined';
	command_ok(
		[
			'pg_combinebackup', '--no-sync',
			'--output' => $combined,
			map { $primary->backup_dir . "/$_" } qw(stream incremental)
		],
		'pg_combinebackup works');
	command_ok([ 'pg_verifybackup', $combined ], 'combined: verified');
	check_copy(start_copy($primary, 'combined'), $note);
}

note 'pg_basebackup -R, and a backup of that standby';
back_up($primary, 'standby', '--write-recovery-conf');
my $standby = start_copy($primary, 'standby');
$standby->expect_standby_ring($primary);
$standby->pause_drain;
$note = back_up($standby, 'of_standby');
$standby->stop;
unlink $standby->backup_dir . '/of_standby/standby.signal';
check_copy(start_copy($standby, 'of_standby'), $note);

note 'a copy starts while its source is down, with commits in its ring';
my ($newer, $ring) = $primary->crash_with_commits;
my $before = slurp_file($ring);
my $copy = NvwalTest->new('beside_crashed');
$copy->init_from_backup($primary, 'stream');
$copy->configure(ring_dir => $primary->ring_dir);
$copy->starts_with(qr/holds 1 ring file that no server is using/,
	'the copy points out the ring');
$copy->expect_ring;
is($copy->count_of($newer), 0, 'but does not apply it');
$copy->stop;
ok(slurp_file($ring) eq $before, 'or touch it');
$primary->start;
is($primary->count_of($newer), 10, 'so the source recovers');

note 'a backup is restored over its crashed source';
($newer, $ring) = $primary->crash_with_commits;
rmtree($primary->data_dir, { keep_root => 1 });
system_or_bail('cp', '-a', $primary->backup_dir . '/stream/.',
	$primary->data_dir);
$primary->starts_with(
	qr/did not apply ring \w+, because the data directory was restored/,
	'the old ring is not applied');
is($primary->count_of($newer), 0, 'the cluster is as it was backed up');
ok(-f ($ring =~ s/\.ring$/.orphan/r), 'and the ring is kept as an orphan');
$primary->expect_ring;

done_testing();
