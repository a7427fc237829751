# Build and use the C programs in t/unit.
package NvwalUnit;

use strict;
use warnings FATAL => 'all';

use Carp      qw(croak);
use Exporter  qw(import);
use NvwalTest qw(run_program);
use PostgreSQL::Test::Utils;

our @EXPORT_OK =
  qw(compile compile_module our_files read_trace steps stored_cluster trace_environment);

# Not before INIT, which is when the place for temporary files is known.
my $directory;
INIT { $directory = PostgreSQL::Test::Utils::tempdir('unit') }

sub _pg_config { return (run_command([ 'pg_config', shift ]))[0] }

sub _build
{
	my (@command) = @_;
	my ($status, undef, $error) = run_program(@command);
	croak "could not compile: $error" if $status;
	return;
}

# Compile t/unit/NAME.c, with these sources and flags, as pg_nvwal is.
sub compile
{
	my ($compiler, $name, @more) = @_;
	_build(
		$compiler,
		qw(-O1 -g -D_GNU_SOURCE -Isrc),
		'-isystem',
		_pg_config('--includedir-server'),
		'-o',
		"$directory/$name",
		"t/unit/$name.c",
		'src/pg_nvwal/elog.c',
		@more,
		map({ '-L' . _pg_config($_) } qw(--libdir --pkglibdir)),
		qw(-lpgcommon -lpgport -lm));
	return "$directory/$name";
}

# Compile t/unit/NAME.c as a library for the server.
sub compile_module
{
	my ($name) = @_;
	_build(
		qw(cc -O2 -shared -fPIC -D_GNU_SOURCE -isystem),
		_pg_config('--includedir-server'),
		'-o', "$directory/$name.so", "t/unit/$name.c");
	return "$directory/$name.so";
}

# How much of the trace has been read.  Truncating it could lose a call that is being added.
my $trace_read = 0;

# The variables that make a program record its calls, for "local %ENV".
sub trace_environment
{
	_build(qw(cc -O1 -Wall -Werror -shared -fPIC t/unit/trace.c -o),
		"$directory/trace.so")
	  unless -e "$directory/trace.so";
	unlink "$directory/trace", "$directory/trace.count";
	$trace_read = 0;
	return (
		%ENV,
		LD_PRELOAD => "$directory/trace.so",
		TRACE_FILE => "$directory/trace");
}

# The calls since the last time, as hashes.  Their "step" is the call and the
# file's name, less whatever differs from run to run.
sub read_trace
{
	return unless -e "$directory/trace";
	my $text = slurp_file("$directory/trace", $trace_read);
	$text = substr $text, 0, rindex($text, "\n") + 1;
	$trace_read += length $text;
	my @lines = split /\n/, $text;
	my @calls;
	for my $line (@lines)
	{
		my %call = (caller => '', step => $line);
		if ($line =~ /^(\d+) (\w+) (\w+) (.*) (\d+) (\d+)$/)
		{
			@call{qw(pid caller call path offset length)} =
			  ($1, $2, $3, $4, $5, $6);
			my $name = $call{path} =~ s{.*/}{}r;
			$name =~ s/^NVWAL-DO-NOT[\w-]+/MARKER/;
			$name =~ s/^\d+-\w{16}\./NONCE./;
			$name =~ s/^[0-9A-F]{24}$/SEGMENT/;
			$name =~ s/^ring_\w+/RING_DIR/;
			$name =~ s/^(nvwal-probe-|#\d+ ).*/PROBE/;
			$name =~ s/.*\.(snap|summary)$/$1/;
			$name =
			  { 4096 => 'start', 4224 => 'end', 8 => 'header' }
			  ->{ $call{offset} } // 'data'
			  if $name eq '-';
			$call{step} = "$call{call} $name";
		}
		push @calls, \%call;
	}
	return @calls;
}

# The steps of the matching calls since the last time, with repeats folded.
sub steps
{
	my ($filter) = @_;
	my @steps;
	for (grep { $filter->() } read_trace())
	{
		push @steps, $_->{step} unless @steps && $steps[-1] eq $_->{step};
	}
	return join ', ', @steps;
}

# Those of nvwal's own calls on files that last.
sub our_files
{
	return steps(
		sub { $_->{caller} eq 'nvwal' && $_->{step} !~ /^pmem|PROBE/ });
}

# Unpack what a server that wrote this format left at a crash: pg_control, the
# last segment, the marker and the ring.  Returns the data directory and ring.
# Of kind "discard" or "repair", it has lost its ring, and has that note instead.
sub stored_cluster
{
	my ($format, $kind) = @_;
	$kind //= 'format';
	my $into = PostgreSQL::Test::Utils::tempdir();
	system_or_bail('tar', '-x', '-f',
		"t/data/$kind-$format-pg$ENV{PG_MAJOR}.tar.gz",
		'-C', $into);
	return ("$into/data", "$into/ring");
}

1;
