# Judge one finished test by its TAP, its servers' logs and the exceptions.
package Verdict;

use strict;
use warnings FATAL => 'all';

use TAP::Parser;

sub _slurp
{
	my ($path) = @_;
	open my $file, '<', $path or die "could not open $path: $!\n";
	my $text = do { local $/ = undef; <$file> };
	close $file;
	return $text // '';
}

# Count the assertions, and describe each failure in a line.
sub _read_tap
{
	my ($logs, $status) = @_;
	my $parser = TAP::Parser->new({ tap => _slurp("$logs/tap") . "\n" });
	my (@failures, $bailout, $commits);
	while (my $line = $parser->next)
	{
		push @failures, $line->raw if $line->is_test && !$line->is_ok;
		$bailout //= $line->raw if $line->is_bailout;
		$commits = $1 if $line->raw =~ /^# (commits: .*)/;
	}

	# Test::More exits with the number of failures, unless the test died.
	if (!$parser->is_good_plan || $status != (@failures << 8))
	{
		my ($last) = grep { /^[^#].* at \S+ line \d+\.$/ }
		  reverse map { split /\n/, _slurp($_) } glob "$logs/regress_log_*";
		push @failures, 'died: ' . ($bailout // $last // "status $status");
	}
	return (
		assertions => $parser->tests_run,
		commits => $commits,
		skipped => $parser->skip_all,
		failures => \@failures);
}

# Count the servers' starts, and those that announced a ring first.
sub _read_starts
{
	my ($logs) = @_;
	my ($starts, $with_ring) = (0, 0);
	for my $log (glob "$logs/*.log")
	{
		my ($text, $announced) = (_slurp($log), 0);
		while ($text =~ /LOG:  (nvwal uses ring file|starting PostgreSQL) /g)
		{
			my $is_start = $1 eq 'starting PostgreSQL';
			$starts++ if $is_start;
			$with_ring++ if $is_start && $announced;
			$announced = !$is_start;
		}
	}
	return (starts => $starts, with_ring => $with_ring);
}

# The verdict is passed, skipped, excepted or FAILED; "unexpected" says why.
sub judge
{
	my ($logs, $status, $ring_on, $exception) = @_;
	my %result = (
		_read_tap($logs, $status),
		_read_starts($logs), persisted => -e "$logs/persisted" ? 1 : 0);
	my @allowed = $exception ? @{ $exception->{fails} } : ();
	my @unexpected = grep {
		my $failure = $_;
		!grep { index($failure, $_) >= 0 } @allowed
	} @{ $result{failures} };

	push @unexpected,
	  "$result{with_ring} of $result{starts} server starts had a ring"
	  if $result{with_ring} != ($ring_on ? $result{starts} : 0);
	my $helped =
	  $exception && grep { $exception->{$_} }
	  qw(connections drain discard skip_wait);
	$result{unexpected} = \@unexpected;
	$result{verdict} =
		@unexpected                       ? 'FAILED'
	  : @{ $result{failures} } || $helped ? 'excepted'
	  : $result{skipped}                  ? 'skipped'
	  :                                     'passed';
	return \%result;
}

1;
