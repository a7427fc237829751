# Stop a node's watchdog, or wait for the ring that it makes.  None of this needs root.
package Rig::Watchdog;

use strict;
use warnings FATAL => 'all';

use Exporter                qw(import);
use NvwalTest               qw(eventually process_state);
use PostgreSQL::Test::Utils qw(slurp_file);

our @EXPORT_OK = qw(await_idle_watchdog await_new_ring pause_watchdog);

# Wait until the watchdog sleeps on its latch, with no signal left to act on.  Returns its pid.
sub await_idle_watchdog
{
	my ($node) = @_;
	return eventually(
		'the watchdog to be idle',
		sub {
			my ($pid) = $node->children(qr/nvwal watchdog/) or return 0;
			my $is_idle = eval {
					 slurp_file("/proc/$pid/status") =~ /^ShdPnd:\s+0+$/m
				  && slurp_file("/proc/$pid/wchan") =~ /ep_poll|epoll/;
			};
			return $is_idle && $pid;
		});
}

# Stop it there, where it holds no lock.  Returns its pid, for SIGCONT.
sub pause_watchdog
{
	my ($node) = @_;
	my $pid = await_idle_watchdog($node);
	kill 'STOP', $pid;
	eventually('the watchdog to stop', sub { process_state($pid) eq 'T' });
	return $pid;
}

# Wait until a primary commits to another ring than the one at this path, and return its path.
sub await_new_ring
{
	my ($node, $old) = @_;
	return eventually(
		'a new ring on ' . $node->name,
		sub {
			my $ring = $node->status(
				'CASE WHEN active AND inactive_reason IS NULL THEN ring_file END'
			);
			return $ring ne ($old // '') && $ring;
		});
}

1;
