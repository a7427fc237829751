# The start-up decision keeps the design's promises, for every combination of answers.
use strict;
use warnings FATAL => 'all';

use NvwalTest qw(run_program);
use NvwalUnit qw(compile);
use Test::More;

my $program = compile('cc', 'decide', 'src/recovery/decide.c');

sub table
{
	return map { +{ split ' ' } } split /\n/, (run_program($program, @_))[1];
}

my @cases = table('with vetoes');
is( scalar @cases,
	4 * 4 * 3 * 4 * 2 * 3 * 2**8,
	'every combination has a decision');

# Assert that the cases which the code describes occur, and that none gets such an action.
sub never
{
	my ($action, $name, $code) = @_;
	my @described = grep { $code->() } @cases;
	my @wrong = grep { $_->{action} =~ /^($action)$/ } @described;
	return ok(@described && !@wrong, $name) || diag explain $wrong[0];
}

sub is_required
{
	return $_->{required} eq 'yes' || $_->{required} eq 'perhaps';
}

note 'no commit is lost while a good copy of it is within reach';
never(
	'discard|repair',
	'only force gives up a ring that fits or may be intact',
	sub { $_->{check} =~ /fits|out_of_reach/ && $_->{consent} ne 'force' });
never(
	'discard',
	'commits that are probably elsewhere take more than a plain discard',
	sub { $_->{other_copy} ne 'none' && $_->{consent} eq 'plain' });

note 'a loss is never silent, and needs consent';
never('start|set_aside', 'a ring that is required is not passed over',
	\&is_required);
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
	sub { $_->{check} ne 'fits' });
never(
	'apply',
	'and none on a guess',
	sub { $_->{required} eq 'perhaps' && $_->{consent} eq 'none' });
never(
	'apply|discard|repair',
	'a ring that is not required changes no WAL',
	sub { !is_required() });

# Does the node's next WAL need a new timeline, if the intended action is carried out?
sub forks
{
	return $_->{pending} || $_->{intended} eq 'discard' && !$_->{stayed};
}

note 'a node does not start if it could not go on safely';
my $ANY_START = 'start|apply|set_aside|discard|repair';
never(
	$ANY_START,
	'not while it is unclear which rings continue the WAL',
	sub { $_->{search} ne 'ok' });
never(
	'discard|repair',
	'no ring is given up if pg_wal lacks the last checkpoint',
	sub { $_->{no_checkpoint} });
never(
	$ANY_START,
	'no standby becomes a primary with data files ahead of its WAL',
	sub { $_->{leaves} && $_->{behind} });
never('repair', 'no repair begins without the hook', sub { $_->{no_hook} });
never('repair', "nor before the ring's device is there",
	sub { $_->{absent} });
never(
	$ANY_START,
	'no WAL is written on a timeline that must end',
	sub { forks() && ($_->{no_hook} || $_->{single}) });

note 'a veto only ever refuses, and names a cause that holds';
my %holds = (
	none => sub { 1 },
	disagree => sub { $_->{search} eq 'disagree' },
	incomplete => sub { $_->{search} eq 'incomplete' },
	lacks_checkpoint =>
	  sub { $_->{no_checkpoint} && $_->{intended} =~ /discard|repair/ },
	leaves_early => sub { $_->{leaves} && $_->{behind} },
	needs_hook =>
	  sub { $_->{no_hook} && (forks() || $_->{intended} eq 'repair') },
	device_absent => sub { $_->{absent} && $_->{intended} eq 'repair' },
	single_user => sub { $_->{single} && forks() });

sub always
{
	my ($name, $code) = @_;
	my @wrong = grep { !$code->() } @cases;
	return ok(!@wrong, $name) || diag explain $wrong[0];
}

always(
	'with no veto the intended action stands',
	sub { $_->{action} eq ($_->{veto} eq 'none' ? $_->{intended} : 'refuse') }
);
always('each veto has its cause', sub { $holds{ $_->{veto} }->() });
always('the WAL is scanned whenever its end matters',
	sub { $_->{scans} || $_->{veto} eq $_->{veto_unscanned} });
always(
	'and not for an ordinary start',
	sub { !$_->{scans} || $_->{leaves} || $_->{intended} =~ /discard|repair/ }
);

@cases = table();
is( scalar @cases,
	4 * 4 * 3 * 4 * 2,
	'the rest is about the combinations with no cause for a veto');

note
  'where stock would carry on, nvwal does, unless that could lose a commit';
never('refuse', 'a restore is not held up', sub { !is_required() });
never(
	'refuse',
	'nor a crash whose ring is there',
	sub { $_->{required} eq 'yes' && $_->{check} eq 'fits' });
never(
	'refuse',
	'nor a node that can get its commits back',
	sub { $_->{check} eq 'lost' && $_->{can_repair} });
never(
	'refuse',
	'nor one whose operator has accepted the loss',
	sub {
		$_->{consent} eq 'force'
		  || $_->{consent} eq 'loss' && $_->{check} ne 'out_of_reach';
	});
never(
	'refuse',
	'for which a plain discard is enough if the commits are nowhere',
	sub {
		$_->{consent} eq 'plain'
		  && $_->{other_copy} eq 'none'
		  && $_->{check} eq 'lost';
	});

done_testing();
