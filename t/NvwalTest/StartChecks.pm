# Assertions about a start, for any class that has try_start() and fingerprint().
# NvwalTest has them, and so has the server in the guest of t/dax/.
package NvwalTest::StartChecks;

use strict;
use warnings FATAL => 'all';

use Carp qw(croak);
use Test::More;

# Assert that the server starts and logs this.
sub starts_with
{
	my ($self, $pattern, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my ($started, $log) = $self->try_start;
	croak "$name: the server did not start:\n$log" unless $started;
	like($log, $pattern, $name);
	return $log;
}

# Assert that the server refuses to start, logs this, and changes nothing.
sub refuses
{
	my ($self, $pattern, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $before = $self->fingerprint;
	my ($started, $log) = $self->try_start;
	croak "$name: the server started:\n$log" if $started;
	like($log, $pattern, "$name: refused");
	is($self->fingerprint, $before, "$name: no file changed");
	return $log;
}

1;
