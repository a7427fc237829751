# Clients that commit on any node that lets them, and record each acknowledgement.
package Writers;

use strict;
use warnings FATAL => 'all';

use Exporter  qw(import);
use NvwalTest qw(eventually);
use POSIX     qw(_exit);
use PostgreSQL::Test::Utils;
use Rig::Client;
use Time::HiRes qw(sleep);

our @EXPORT_OK = qw(acknowledged await_commits start_writers stop_writers);

my $PER_NODE = 2;

my $record;
my $serial = 0;
my @pids;

END
{
	local $? = 0;
	stop_writers();
}

# A commit that comes with a warning, as after a cancelled wait, promises nothing.
sub _write
{
	my ($node, $name) = @_;
	my $parent = getppid;
	my $count = 0;
	while (getppid == $parent)
	{
		eval {
			my $client =
			  Rig::Client->new($node, application_name => 'writer');
			sleep 0.2
			  while $client->text('SELECT pg_is_in_recovery()') eq 't';
			while (getppid == $parent)
			{
				my $note = "$name-" . ++$count;
				$client->submit("INSERT INTO t (note) VALUES ('$note')");
				my $reply = $client->await;
				last if $reply->{error};
				append_to_file($record, "$note\n") unless $reply->{notice};
				sleep 0.02;
			}
		};
		sleep 0.3;
	}
	return;
}

# Begin a new record.
sub start_writers
{
	my (@nodes) = @_;
	$record //= PostgreSQL::Test::Utils::tempdir() . '/acknowledged';
	unlink $record;
	append_to_file($record, '');
	for my $node ((@nodes) x $PER_NODE)
	{
		my $name = $node->name . ++$serial;
		my $pid = fork // die "fork: $!";
		if ($pid == 0)
		{
			local @SIG{qw(PIPE INT TERM)} = qw(IGNORE DEFAULT DEFAULT);
			_write($node, $name);
			_exit(0);
		}
		push @pids, $pid;
	}
	return;
}

sub stop_writers
{
	kill 'KILL', @pids;
	waitpid $_, 0 for splice @pids;
	return;
}

# The notes of the rows, each as WRITER-NUMBER, in the order of acknowledgement.
sub acknowledged
{
	my @notes = slurp_file($record) =~ /^(.+)\n/gm;
	return @notes;
}

sub await_commits
{
	my ($more) = @_;
	my $wanted = acknowledged() + $more;
	return eventually('commits', sub { acknowledged() >= $wanted });
}

1;
