# What must hold of the start-up decision, whatever the evidence.
use strict;
use warnings FATAL => 'all';

use NvwalTest qw(run_program);
use NvwalUnit qw(compile);
use Test::More;

my @cases = map { +{ split ' ' } } split /\n/,
  (run_program(compile('cc', 'decide', 'src/common/decision.c')))[1];
is(scalar @cases, 4 * 8 * 32, 'every combination has a decision');

# Assert that an action is taken in exactly the cases that the code describes.
sub exactly_when
{
	my ($action, $name, $code) = @_;
	return is_deeply(
		[ grep { $_->{action} =~ /^($action)$/ xor $code->() } @cases ],
		[], $name);
}

sub nothing_found
{
	return $_->{marker} eq 'absent' && $_->{ring} eq 'missing';
}

sub all_is_well
{
	return
		 $_->{marker} eq 'ok'
	  && $_->{ring} eq 'ok'
	  && $_->{fits}
	  && !$_->{restored}
	  && !$_->{discard};
}

sub volatile_lost
{
	return
		 $_->{marker} eq 'ok'
	  && $_->{ring} eq 'missing'
	  && $_->{volatile}
	  && !$_->{restored};
}

exactly_when('start',
	'nothing is done only when there is no marker and no ring',
	\&nothing_found);
exactly_when('apply|borrow', 'a ring is applied only when all is well',
	\&all_is_well);
exactly_when(
	'apply',
	'and retired only by its owner',
	sub { all_is_well() && $_->{own} });
exactly_when(
	'discard',
	'commits are given up only on request, or with a volatile ring',
	sub { !nothing_found() && ($_->{discard} || volatile_lost()) });
exactly_when(
	'set_aside',
	'a restored cluster never applies a ring, and is never refused',
	sub { !nothing_found() && !$_->{discard} && $_->{restored} });

done_testing();
