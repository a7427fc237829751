#!/usr/bin/perl
# Copy a test's TAP output, and in CI fail if it holds a skip that is not expected.
#
# Usage: check-skips.pl TEST-NAME <TAP
#
# CI=true turns the check on.  A skipped test passes, so without it a machine
# that cannot mount a filesystem would pass with no power cut tried.

use strict;
use warnings FATAL => 'all';

# For each major, the reasons that a skip may give.
my %EXPECTED = (
	15 => qr/^PostgreSQL 15\b/,
	16 => qr/^PostgreSQL 1[567]\b/,
	17 => qr/^PostgreSQL 17\b/);

my $test = shift // die "usage: check-skips.pl TEST-NAME <TAP\n";
my $expected = $EXPECTED{ $ENV{PG_MAJOR} };
my @reasons;

STDOUT->autoflush;
while (my $line = <STDIN>)
{
	print $line;
	push @reasons, $1 // ''
	  if $line =~ /^\s*(?:not )?ok\b.*?(?<!\\)# *(?:TODO & )?SKIP\S* *(.*)/i
	  || $line =~ /^\s*1\.\.0\b(?: *# *(?:SKIP\S* *)?(.*))?/i;
}
exit 0 if ($ENV{CI} // '') ne 'true';

@reasons = grep { !/^needs the hook\b/ } @reasons
  if ($ENV{HOOK} // '') eq 'no';
my %unexpected = map { $_ => 1 } grep { !$expected || !/$expected/ } @reasons;
exit 0 unless %unexpected;
print STDERR
  "error: $test has a skip that CI does not expect on PostgreSQL $ENV{PG_MAJOR}: $_\n"
  for sort keys %unexpected;
print STDERR
  "hint: Give the test what it lacks, or unset CI to allow skips.\n";
exit 1;
