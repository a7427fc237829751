# Repeat a random experiment, from a seed that is printed and can be set.
#
#   NVWAL_SEED      fixes every choice; the scheduler still has a say
#   NVWAL_TORTURE   asks for the long run
#   NVWAL_CYCLES    asks for that many cycles
package Rig::Cycles;

use strict;
use warnings FATAL => 'all';

use Carp        qw(croak);
use Digest::SHA qw(sha1);
use Exporter    qw(import);
use Test::More;

our @EXPORT_OK = qw(chance cycles pick repeat tally);

my $seed = $ENV{NVWAL_SEED} || 1 + int rand 1e9;
my $announced;
my %tally;

sub pick   { my (@choices) = @_;     return $choices[ rand @choices ] }
sub chance { my ($probability) = @_; return rand() < $probability }

sub cycles
{
	my ($quick, $torture) = @_;
	my $wanted =
	  $ENV{NVWAL_CYCLES} || ($ENV{NVWAL_TORTURE} ? $torture : $quick);
	croak "NVWAL_CYCLES is \"$wanted\", not a number" if $wanted !~ /^\d+$/;
	return $wanted;
}

# Add to a count for the summary of this series, and return the sum.
sub tally
{
	my ($what, $amount) = @_;
	return $tally{$what} += $amount // 0;
}

# Call the code with each cycle's number, from 0.  A failure ends the test,
# since later cycles would only repeat it.
sub repeat
{
	my ($name, $count, $code) = @_;
	my $began = time;
	%tally = ();
	diag "$0: NVWAL_SEED=$seed" unless $announced++;
	for my $cycle (0 .. $count - 1)
	{
		note "$name, cycle $cycle";
		srand unpack 'N', sha1("$seed $name $cycle");
		next
		  if eval { $code->($cycle); 1 } && Test::More->builder->is_passing;
		die "$name: cycle $cycle failed with NVWAL_SEED=$seed\n$@";
	}
	my $summary = sprintf '%s: %d cycles in %d s; %s', $name, $count,
	  time - $began, join ', ', map { "$tally{$_} $_" } sort keys %tally;
	$ENV{NVWAL_TORTURE} ? diag $summary : note $summary;
	return;
}

1;
