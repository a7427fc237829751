# Copies of a Rig::Node's files as they are at one moment, whether or not it is running.
package Rig::Snapshot;

use strict;
use warnings FATAL => 'all';

use Exporter   qw(import);
use File::Path qw(remove_tree);
use NvwalTest  qw(eventually process_state);
use PostgreSQL::Test::Utils;

our @EXPORT_OK = qw(copy_rings snapshot);

sub _halt
{
	my (@pids) = @_;
	kill 'STOP', @pids;
	for my $pid (@pids)
	{
		eventually("process $pid to halt",
			sub { process_state($pid) =~ /[TZ]/ });
	}
	return @pids;
}

sub copy_rings
{
	my ($from, $to) = @_;
	system_or_bail('cp', '-a', $from->ring_dir . "/$_", $to->ring_dir)
	  for $from->ring_files;
	return;
}

# Replace the files of a stopped node with those of another, "with_ring" or without.
sub snapshot
{
	my ($from, $to, %options) = @_;
	remove_tree($to->data_dir);
	$to->lose_ring;
	my @halted = $from->has_exited ? () : _halt($from->{_pid});
	push @halted, _halt($from->children) if @halted;
	system_or_bail('cp', '-a', $from->data_dir, $to->data_dir);
	copy_rings($from, $to) if $options{with_ring};
	kill 'CONT', @halted;
	unlink $to->data_dir . '/postmaster.pid';
	$to->sync;
	return;
}

1;
