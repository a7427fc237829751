# Helpers that need no server.  This loads none of PostgreSQL's test modules, which
# create files and redirect the output, so any test can use it.
package NvwalTest::Util;

use strict;
use warnings FATAL => 'all';

use Carp     qw(croak);
use Exporter qw(import);
use IPC::Run;
use Time::HiRes qw(sleep time);

our @EXPORT_OK =
  qw(eventually lsn_number patch_file process_state run_program);

# The same as $PostgreSQL::Test::Utils::timeout_default.
my $DEFAULT_TIMEOUT = $ENV{PG_TEST_TIMEOUT_DEFAULT} || 180;

# Wait until the code returns true, and return that; die after the timeout.  Options:
#   timeout   in seconds
#   between   code to run between two tries, in place of a sleep of 10 ms
#   detail    code that returns more text for the message of a timeout
sub eventually
{
	my ($what, $code, %options) = @_;
	my $deadline = time + ($options{timeout} // $DEFAULT_TIMEOUT);
	my $between = $options{between} // sub { sleep 0.01 };
	while (time < $deadline)
	{
		my $result = $code->();
		return $result if $result;
		$between->();
	}
	croak "timed out waiting for $what"
	  . ($options{detail} ? ":\n" . $options{detail}->() : '');
}

sub lsn_number
{
	my ($high, $low) = split m{/}, shift;
	return hex($high) << 32 | hex($low);
}

sub patch_file
{
	my ($path, $offset, $bytes) = @_;
	open my $file, '+<:raw', $path or croak "could not open $path: $!";
	seek $file, $offset, 0;
	print {$file} $bytes;
	close $file or croak "could not write $path: $!";
	return;
}

# The letter that ps would show, with "Z" for a process that is gone too.
sub process_state
{
	my ($pid) = @_;
	open my $file, '<', "/proc/$pid/stat" or return 'Z';
	my $stat = <$file> // '';
	close $file;
	return ($stat =~ /\) (\w) /)[0] // 'Z';
}

# Returns the exit status, standard output and standard error.
sub run_program
{
	my (@command) = @_;
	my ($out, $err) = ('', '');
	IPC::Run::run(\@command, '<', \undef, '>', \$out, '2>', \$err);
	return (($? & 127) ? 128 + ($? & 127) : $? >> 8, $out, $err);
}

1;
