# Programs that run in the background until the test ends, and HTTP to them.
package Daemon;

use strict;
use warnings FATAL => 'all';

use Carp     qw(croak);
use Exporter qw(import);
use HTTP::Tiny;
use IPC::Run;
use JSON::PP;
use NvwalTest::Util qw(eventually);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Time::HiRes qw(usleep);

our @EXPORT_OK =
  qw(free_address http_get json_get kill_daemon patiently start_daemon write_json);

# These programs are to talk to each other only, whatever the caller has set.
delete @ENV{
	grep { /_proxy$|^(ETCD|PATRONI|PG_EXPORTER_|DATA_SOURCE_)/i }
	  keys %ENV
};

my @running;

END
{
	local $? = 0;
	kill_daemon($running[-1]) while @running;
}

# Run a command with its output appended to a log.
sub start_daemon
{
	my ($log, @command) = @_;
	my $process =
	  IPC::Run::start(\@command, '<', '/dev/null', '>>', $log, '2>&1');
	push @running, $process;
	return $process;
}

sub kill_daemon
{
	my ($process) = @_;
	@running = grep { $_ != $process } @running;
	$process->signal('KILL');
	$process->finish;
	return;
}

sub free_address
{
	return '127.0.0.1:' . PostgreSQL::Test::Cluster::get_free_port();
}

# The body of the answer, or undef unless that is a success.
sub http_get
{
	my $answer = HTTP::Tiny->new(timeout => 20)->get('http://' . shift);
	return $answer->{success} ? $answer->{content} : undef;
}

sub json_get { return decode_json(http_get(shift) // '{}') }

# JSON is YAML too.
sub write_json
{
	my ($path, $data) = @_;
	unlink $path;
	append_to_file($path, JSON::PP->new->canonical->pretty->encode($data));
	return $path;
}

# Wait until the code returns true and does not die, asking twice a second.
sub patiently
{
	my ($what, $code) = @_;
	my $error;
	return eventually(
		$what,
		sub {
			my $result = eval { $code->() };
			$error = $@;
			croak $error if $error =~ /death by signal/;
			return $result;
		},
		between => sub { usleep(500_000) },
		detail => sub { $error });
}

1;
