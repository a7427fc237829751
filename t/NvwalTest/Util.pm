# Helpers that need no server.
package NvwalTest::Util;

use strict;
use warnings FATAL => 'all';

use Carp     qw(croak);
use Exporter qw(import);
use IPC::Run;
use PostgreSQL::Test::Utils ();
use Time::HiRes             qw(usleep);

our @EXPORT_OK = qw(eventually lsn_number patch_file run_program);

# Wait until the code returns true, and return that; die after the timeout.
sub eventually
{
	my ($what, $code) = @_;
	my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;
	while (time < $deadline)
	{
		my $result = $code->();
		return $result if $result;
		usleep(10_000);
	}
	croak "timed out waiting for $what";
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

# Returns the exit status, standard output and standard error.
sub run_program
{
	my (@command) = @_;
	my ($out, $err) = ('', '');
	IPC::Run::run(\@command, '<', \undef, '>', \$out, '2>', \$err);
	return (($? & 127) ? 128 + ($? & 127) : $? >> 8, $out, $err);
}

1;
