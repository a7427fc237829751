# The start-up decision keeps the design's promises, for every combination of answers.
use strict;
use warnings FATAL => 'all';

use NvwalTest qw(run_program);
use NvwalUnit qw(compile);
use Test::More;

my @cases = map { +{ split ' ' } } split /\n/,
  (run_program(compile('cc', 'decide', 'src/recovery/decision.c')))[1];
is(scalar @cases, 4 * 4 * 3 * 4 * 2, 'every combination has a decision');

# Assert that the cases which the code describes occur, and that none gets such an action.
sub never
{
	my ($action, $name, $code) = @_;
	my @described = grep { $code->() } @cases;
	my @wrong = grep { $_->{action} =~ /^($action)$/ } @described;
	return ok(@described && !@wrong, $name) || diag explain $wrong[0];
}

sub is_owed { return $_->{debt} eq 'ring' || $_->{debt} eq 'unclaimed' }

note 'no commit is lost while a good copy of it is within reach';
never(
	'discard|repair',
	'only force gives up a ring that fits or may be intact',
	sub { $_->{fate} =~ /fits|out_of_reach/ && $_->{consent} ne 'force' });
never(
	'discard',
	'commits that are probably elsewhere take more than a plain discard',
	sub { $_->{elsewhere} ne 'nowhere' && $_->{consent} eq 'plain' });

note 'a loss is never silent, and needs consent';
never('start|set_aside', 'a ring that is owed is not passed over', \&is_owed);
never(
	'discard',
	'nothing is discarded unasked',
	sub { $_->{consent} eq 'none' });
never(
	'repair',
	'nor left to a repair that cannot run',
	sub { !$_->{can_repair} });

note 'nothing is corrupted';
never(
	'apply',
	'only a ring that fits is applied',
	sub { $_->{fate} ne 'fits' });
never(
	'apply',
	'and none on a guess',
	sub { $_->{debt} eq 'unclaimed' && $_->{consent} eq 'none' });
never(
	'apply|discard|repair',
	'a ring that is not owed changes no WAL',
	sub { !is_owed() });

note
  'where stock would carry on, nvwal does, unless that could lose a commit';
never('refuse', 'a restore is not held up', sub { !is_owed() });
never(
	'refuse',
	'nor a crash whose ring is there',
	sub { $_->{debt} eq 'ring' && $_->{fate} eq 'fits' });
never(
	'refuse',
	'nor a node that can get its commits back',
	sub { $_->{fate} eq 'lost' && $_->{can_repair} });
never(
	'refuse',
	'nor one whose operator has accepted the loss',
	sub {
		$_->{consent} eq 'force'
		  || $_->{consent} eq 'loss' && $_->{fate} ne 'out_of_reach';
	});
never(
	'refuse',
	'for which a plain discard is enough if the commits are nowhere',
	sub {
		$_->{consent} eq 'plain'
		  && $_->{elsewhere} eq 'nowhere'
		  && $_->{fate} eq 'lost';
	});

done_testing();
