# What must hold of the start-up decision, whatever the evidence.
use strict;
use warnings FATAL => 'all';

use NvwalTest qw(run_program);
use NvwalUnit qw(compile);
use Test::More;

my @cases = map { +{ split ' ' } } split /\n/,
  (run_program(compile('cc', 'decide', 'src/recovery/decision.c')))[1];
is(scalar @cases, 4 * 8 * 2**9, 'every combination has a decision');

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

sub restored { return $_->{label} || $_->{clean} }

sub bound
{
	return $_->{marker} eq 'ok'
	  || $_->{named} && $_->{own} && $_->{marker} ne 'newer';
}

sub all_is_well
{
	return
		 bound()
	  && $_->{ring} eq 'ok'
	  && !$_->{misfit}
	  && !restored()
	  && !$_->{discard};
}

sub loss_accepted
{
	return
		 !nothing_found()
	  && !$_->{label}
	  && ($_->{discard}
		|| bound()
		&& $_->{ring} eq 'missing'
		&& $_->{volatile}
		&& !$_->{named}
		&& !$_->{clean});
}

is_deeply([ grep { $_->{early} && $_->{action} !~ /^refuse/ } @cases ],
	[],
	'a standby whose files are ahead of its WAL never starts as a primary');
@cases = grep { !$_->{early} } @cases;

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
	sub { loss_accepted() && !$_->{no_checkpoint} });
exactly_when(
	'refuse_discard',
	'and not if pg_wal is lost too',
	sub { loss_accepted() && $_->{no_checkpoint} });
exactly_when(
	'set_aside',
	'a restored cluster never applies a ring, and is never refused',
	sub { !nothing_found() && ($_->{label} || $_->{clean} && !$_->{discard}) }
);

done_testing();
