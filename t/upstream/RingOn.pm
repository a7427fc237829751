# Loaded into each of PostgreSQL's tests for the half with the ring on.
#
# TEMP_CONFIG gives every cluster its ring.  This keeps a test from unloading
# nvwal again, waits for the ring to be active, and notes whether any WAL was
# persisted in a ring.  It sends the server nothing, since a query would change
# what the tests count.
package RingOn;

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use Time::HiRes qw(sleep);

# As in src/ring.  Once a ring is active, it is persists that change "end", or on
# medium block the frame after the first.
my $RING_END_OFFSET =
  $ENV{NVWAL_MEDIUM} eq 'block' ? 196608 + 4096 : 4096 + 128;

my %first_end;

sub _end_has_moved
{
	my ($path) = @_;
	open my $ring, '<:raw', $path or return 0;
	my $end = '';
	sysseek $ring, $RING_END_OFFSET, 0 and sysread $ring, $end, 8;
	close $ring;
	return $end =~ /[^\0]/
	  && ( $ENV{NVWAL_MEDIUM} eq 'block'
		|| $end ne ($first_end{$path} //= $end));
}

sub _note_persists
{
	return
	  unless grep { _end_has_moved($_) } glob "$ENV{UPSTREAM_RINGS}/*.ring";
	open my $note, '>', "$ENV{TESTLOGDIR}/persisted"
	  or die "could not write to $ENV{TESTLOGDIR}: $!";
	close $note;
	return;
}

# Replace a node's method with code that gets the original, then the arguments.
sub _wrap
{
	my ($method, $code) = @_;
	my $glob = $PostgreSQL::Test::Cluster::{$method};
	my $original = *{$glob}{CODE};
	no warnings 'redefine';    ## no critic (ProhibitNoWarnings)
	*{$glob} = sub { return $code->($original, @_) };
	return;
}

_wrap(
	append_conf => sub {
		my ($original, $node, $file, $text) = @_;
		$text =~ s/^(\s*shared_preload_libraries\s*=\s*')(.)/
			$1 . ($2 eq "'" ? 'nvwal' : 'nvwal,') . $2/mge;
		return $original->($node, $file, $text);
	});

# _update_pid() follows each start and restart.
for my $method (qw(_update_pid stop restart kill9))
{
	_wrap(
		$method => sub {
			my ($original, @arguments) = @_;
			_note_persists();
			return $original->(@arguments);
		});
}

# Without the hook, the watchdog activates the ring a moment after recovery has
# ended, and a short test could be over by then.  It logs what came of that.
sub _await_watchdog
{
	my ($node, $log_offset) = @_;
	return
	  if !defined $node->{_pid}
	  || grep { -e $node->data_dir . "/$_.signal" } qw(standby recovery);
	for (1 .. 500)
	{
		return
		  if PostgreSQL::Test::Utils::slurp_file($node->logfile, $log_offset)
		  =~ /nvwal's ring is (not )?active/;
		sleep 0.02;
	}
	print "# nvwal's watchdog has said nothing of the ring\n";
	return;
}

for my $method ($ENV{HOOK} eq 'no' ? qw(start restart promote) : ())
{
	_wrap(
		$method => sub {
			my ($original, $node, @options) = @_;
			my $log_offset = -s $node->logfile || 0;
			my $result = $original->($node, @options);
			return $result if $method eq 'start' && !$result;
			_await_watchdog($node, $log_offset);
			_note_persists();
			return $result;
		});
}

# The rest is what exceptions.txt can grant a test, so that it gets to its end.
_wrap(
	stop => sub {
		my ($original, $node, $mode, @options) = @_;
		my $was_running = defined $node->{_pid};
		my $result = $original->($node, $mode, @options);
		PostgreSQL::Test::Utils::system_or_bail(qw(pg_nvwal drain -D),
			$node->data_dir)
		  if $was_running
		  && ($mode // '') eq 'immediate'
		  && ${^GLOBAL_PHASE} eq 'RUN';
		return $result;
	}) if $ENV{UPSTREAM_DRAIN};

_wrap(
	start => sub {
		my ($original, $node, @options) = @_;
		PostgreSQL::Test::Utils::system_or_bail(qw(pg_nvwal discard -D),
			$node->data_dir)
		  if $node->name eq $ENV{UPSTREAM_DISCARD};
		return $original->($node, @options);
	}) if $ENV{UPSTREAM_DISCARD};

_wrap(
	adjust_conf => sub {
		my ($original, $node, $file, $setting, $value, @rest) = @_;
		$value = $ENV{UPSTREAM_CONNECTIONS} if $setting eq 'max_connections';
		return $original->($node, $file, $setting, $value, @rest);
	}) if $ENV{UPSTREAM_CONNECTIONS};

_wrap(
	poll_query_until => sub {
		my ($original, $node, $database, $query, @rest) = @_;
		return 1 if index($query, $ENV{UPSTREAM_SKIP_WAIT}) >= 0;
		return $original->($node, $database, $query, @rest);
	}) if $ENV{UPSTREAM_SKIP_WAIT};

1;
