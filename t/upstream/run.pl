#!/usr/bin/perl
# Run PostgreSQL's own tests with the ring on, and then without nvwal.
#
# Usage: run.pl [--check] [--ring=on|off]... [SUITE[/TEST]]...
#
# TEST is the start of a name, as in recovery/013.  --check only checks the
# arguments.  NVWAL_JOBS (2) tests run at once.  run.sh sets the scene.
use strict;
use warnings FATAL => 'all';

use Exceptions;
use File::Basename qw(dirname);
use File::Path     qw(make_path remove_tree);
use Getopt::Long   qw(GetOptions);
use List::Util     qw(uniq);
use Suites;
use Verdict;

my $exceptions = Exceptions::read_file(dirname(__FILE__) . '/exceptions.txt');
my $jobs = $ENV{NVWAL_JOBS} // 2;

sub check_arguments
{
	my ($halves, $selectors) = @_;
	for my $half (grep { !/^(on|off)$/ } @$halves)
	{
		die "error: the ring cannot be \"$half\"\n"
		  . "hint: Set RING to on or off, or leave it out for both.\n";
	}
	for my $suite (map { s{/.*}{}r } @$selectors)
	{
		die "error: there is no suite named \"$suite\"\n"
		  . 'hint: The suites are: '
		  . join(' ', Suites::names()) . ".\n"
		  unless grep { $_ eq $suite } Suites::names();
	}
	die "error: NVWAL_JOBS is not a positive number\n"
	  unless $jobs =~ /^[1-9]\d*$/;
	return;
}

# A small ring, so that it wraps.  The caller's own TEMP_CONFIG comes after.
sub switch_ring_on
{
	my ($run) = @_;
	my $path = "$run->{work}/ring.conf";
	open my $conf, '>', $path or die "could not write $path: $!\n";
	print {$conf} <<"CONF";
shared_preload_libraries = 'nvwal'
nvwal.directory = '$run->{rings}'
nvwal.medium = $ENV{NVWAL_MEDIUM}
nvwal.size = 4MB
CONF
	print {$conf} "nvwal.allow_unpatched = on\n" if $ENV{HOOK} eq 'no';
	print {$conf} "include '$ENV{TEMP_CONFIG}'\n" if $ENV{TEMP_CONFIG};
	close $conf or die "could not write $path: $!\n";
	my $exception = $exceptions->{ $run->{name} } // {};
	return (
		TEMP_CONFIG => $path,
		UPSTREAM_RINGS => $run->{rings},
		UPSTREAM_CONNECTIONS => $exception->{connections} // '',
		UPSTREAM_DRAIN => $exception->{drain} // '',
		UPSTREAM_DISCARD => $exception->{discard} // '',
		UPSTREAM_SKIP_WAIT => $exception->{skip_wait} // '');
}

sub launch
{
	my ($test, $half) = @_;
	my $run = {
		%$test,
		began => time,
		logs => "$ENV{NVWAL_STAGE}/logs/ring-$half/$test->{name}",
		work => "$ENV{NVWAL_STAGE}/work/ring-$half/$test->{name}",
		rings => "$ENV{NVWAL_RING_DIR}/$test->{name}"
	};
	make_path(@$run{qw(logs work rings)});

	# PostgreSQL 15's modules work in $TESTDIR/tmp_check, and log below that.
	mkdir "$run->{work}/tmp_check";
	symlink $run->{logs}, "$run->{work}/tmp_check/log";
	my $pid = fork // die "could not fork: $!\n";
	return ($pid, $run) if $pid;

	local %ENV = (
		%ENV,
		TESTDIR => $run->{work},
		TESTLOGDIR => $run->{logs},
		TESTDATADIR => $run->{work},
		$half eq 'on' ? switch_ring_on($run) : ());
	chdir $test->{directory}
	  and open STDIN, '<', '/dev/null'
	  and open STDOUT, '>', "$run->{logs}/tap"
	  and open STDERR, '>', "$run->{logs}/stderr"
	  and exec $^X, '-I.', ($half eq 'on' ? '-MRingOn' : ()),
	  @{ $test->{arguments} };
	die "could not start $test->{name}: $!\n";
}

sub finish
{
	my ($run, $half, $status) = @_;
	my $exception = $half eq 'on' && $exceptions->{ $run->{name} };
	my $result =
	  Verdict::judge($run->{logs}, $status, $half eq 'on', $exception);
	@$result{qw(suite seconds)} = ($run->{suite}, time - $run->{began});

	printf "ring %-3s  %-52s %-8s %4d s%s\n", $half, $run->{name},
	  @$result{qw(verdict seconds)},
	  $result->{persisted} ? '  persisted' : '';
	print "    $_\n"
	  for @{ $result->{unexpected} },
	  grep { $_ } @$result{qw(skipped commits)};
	print "    $exception->{reason}\n" if $result->{verdict} eq 'excepted';
	print "    It is listed in exceptions.txt, but passed this time.\n"
	  if $exception && $result->{verdict} eq 'passed';
	remove_tree(@$run{qw(work rings)})
	  unless $ENV{NVWAL_KEEP} && $result->{verdict} eq 'FAILED';
	return $result;
}

sub run_half
{
	my ($half, @queue) = @_;
	my (%running, @results);
	while (@queue || %running)
	{
		%running = (%running, launch(shift @queue, $half))
		  while @queue && keys %running < $jobs;
		my $pid = wait;
		push @results, finish(delete $running{$pid}, $half, $?);
	}
	return \@results;
}

# Print a row for each suite, and return whether all is well.
sub summarise
{
	my ($half, $results) = @_;
	my @verdicts = qw(passed excepted skipped FAILED);
	my @counts = qw(assertions starts with_ring persisted seconds);
	my @unused;
	my $row = '%-14s' . ' %10s' x (@verdicts + @counts) . "\n";
	printf "\n$row", "ring $half", @verdicts, @counts;
	for my $suite (Suites::names())
	{
		my @own = grep { $_->{suite} eq $suite } @$results or next;
		my %sum;
		for my $result (@own)
		{
			$sum{ $result->{verdict} }++;
			$sum{$_} += $result->{$_} for @counts;
		}
		printf $row, $suite, map { $sum{$_} // 0 } @verdicts, @counts;

		# A ring that every server maps and no commit uses would prove nothing.
		# Only a whole suite can tell, as some tests commit nothing.
		my $is_whole = !@ARGV || grep { $_ eq $suite } @ARGV;
		my $has_server = $suite ne 'pg_waldump' || $ENV{PG_MAJOR} != 15;
		push @unused, $suite
		  if $half eq 'on' && $is_whole && $has_server && !$sum{persisted};
	}

	print "error: no test of $_ persisted any WAL in a ring\n" for @unused;
	return !@unused && !grep { $_->{verdict} eq 'FAILED' } @$results;
}

GetOptions('check' => \my $check_only, 'ring=s' => \my @halves) or exit 2;
check_arguments(\@halves, \@ARGV);
exit 0 if $check_only;

STDOUT->autoflush(1);
local %ENV = (
	PG_TEST_TIMEOUT_DEFAULT => 300,
	PGCTLTIMEOUT => 300,
	%ENV, Suites::environment(),
	PG_TEST_PORT_DIR => "$ENV{NVWAL_STAGE}/work/ports");

my %exists = map { $_->{name} => 1 } Suites::select_tests();
die "error: exceptions.txt names \"$_\", which is no test\n"
  for grep { !$exists{$_} } sort keys %$exceptions;

my @tests = Suites::select_tests(@ARGV);
@halves = @halves ? uniq(@halves) : qw(on off);
my %results = map { $_ => run_half($_, @tests) } @halves;
my @failed = grep { !summarise($_, $results{$_}) } @halves;
exit(@failed ? 1 : 0);
