# Read exceptions.txt, which describes its own format.
package Exceptions;

use strict;
use warnings FATAL => 'all';

sub _parse_entry
{
	my ($entry) = @_;
	my ($test, @lines) = split /\n\t/, $entry =~ s/\n\t\t/ /gr;
	my %exception = (fails => []);
	for my $line (@lines)
	{
		if    ($line =~ /\Adrain\z/)          { $exception{drain} = 1 }
		elsif ($line =~ /\Asince: (\d+)\z/)   { $exception{since} = $1 }
		elsif ($line =~ /\Ahook: (yes|no)\z/) { $exception{hook} = $1 }
		elsif ($line =~ /\Aconnections: (\d+)\z/)
		{
			$exception{connections} = $1;
		}
		elsif ($line =~ /\Adiscard: (\w+)\z/) { $exception{discard} = $1 }
		elsif ($line =~ /\Askip wait: (\S.*)\z/)
		{
			$exception{skip_wait} = $1;
		}
		elsif ($line =~ /\Areason: (\S.*)\z/) { $exception{reason} = $1 }
		elsif ($line =~ /\Afails: (\S.*)\z/)
		{
			push @{ $exception{fails} }, $1;
		}
		else { die "error: the exception for $test has a bad line: $line\n" }
	}
	die
	  "error: the exception for $test needs a reason, and something to allow\n"
	  if !$exception{reason} || @lines < 2;
	return ($test, \%exception);
}

# Returns {test => {connections, drain, discard, skip_wait, fails => [text...], reason}}.
sub read_file
{
	my ($path) = @_;
	open my $file, '<', $path or die "could not open $path: $!\n";
	my $text = join '', grep { !/^#/ } <$file>;
	close $file;

	my %exceptions;
	for my $entry (split /\n{2,}/, $text =~ s/\A\s+|\s+\z//gr)
	{
		my ($test, $exception) = _parse_entry($entry);
		next if ($exception->{since} // 0) > $ENV{PG_MAJOR};
		next if ($exception->{hook} // $ENV{HOOK}) ne $ENV{HOOK};
		die "error: there are two exceptions for $test\n"
		  if $exceptions{$test};
		$exceptions{$test} = $exception;
	}
	return \%exceptions;
}

1;
