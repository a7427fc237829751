# What must hold of the start-up decision, whatever the evidence.
use strict;
use warnings FATAL => 'all';

use NvwalTest qw(run_program);
use NvwalUnit qw(compile);
use Test::More;

my $count = 100_000;
my @cases = map { +{ split ' ' } } split /\n/,
  ( run_program(
		compile('cc', 'decide', 'src/recovery/decision.c'),
		$ENV{NVWAL_SEED} // 1, $count))[1];
is(scalar @cases, $count, 'every case has a decision');

# Assert that the cases which the code describes occur, and get such an action.
sub always
{
	my ($action, $name, $code) = @_;
	my @described = grep { $code->() } @cases;
	my @wrong = grep { $_->{action} !~ /^($action)$/ } @described;
	return ok(@described && !@wrong, $name) || diag explain $wrong[0];
}

# Assert that such an action occurs, and only in the cases that the code describes.
sub only
{
	my ($action, $name, $code) = @_;
	my @taken = grep { $_->{action} =~ /^($action)$/ } @cases;
	my @wrong = grep { !$code->() } @taken;
	return ok(@taken && !@wrong, $name) || diag explain $wrong[0];
}

sub nothing_found
{
	return $_->{marker} eq 'absent' && $_->{ring} eq 'missing';
}

sub fits
{
	return $_->{ring} eq 'ok' && !$_->{misfit} && $_->{marker} ne 'newer';
}

sub out_of_reach
{
	return $_->{ring} =~ /denied|newer/ || $_->{marker} eq 'newer';
}

sub restore
{
	return $_->{label} && $_->{signal} || $_->{clean} && !$_->{repairing};
}

# Nothing stands in the way but what the ring and the marker say.
sub plain
{
	return !($_->{repairing}
		|| $_->{early}
		|| $_->{single}
		|| $_->{no_checkpoint});
}

sub volatile_lost
{
	return
		 $_->{marker} eq 'ok'
	  && $_->{ring} eq 'missing'
	  && $_->{volatile}
	  && !$_->{named};
}

only('start', 'nothing is done only when there is no marker and no ring',
	\&nothing_found);
always(
	'start',
	'and then nothing is',
	sub { nothing_found() && plain() && !($_->{applied} && $_->{discard}) });

only('apply|borrow', 'a ring is applied only if it fits', \&fits);
only(
	'apply|borrow',
	'and never to a restore',
	sub { !restore() || $_->{its_ring} });
only(
	'apply|borrow',
	'nor unasked without its marker',
	sub {
			 $_->{marker} eq 'ok'
		  || $_->{named}
		  || $_->{discard}
		  || $_->{label}
		  || $_->{its_ring};
	});
always(
	'apply|borrow',
	'a ring that fits its marker is applied, label or not',
	sub {
		fits()
		  && $_->{marker} eq 'ok'
		  && plain()
		  && !restore()
		  && !($_->{discard} && $_->{force});
	});
only('apply', 'it is retired only by its owner', sub { $_->{own} });
only('borrow', 'which always does', sub { !$_->{own} });
always(
	'apply|borrow|refuse.*',
	'short of a restore, only force drops a ring that fits',
	sub {
		fits()
		  && !restore()
		  && !$_->{repairing}
		  && !($_->{discard} && $_->{force});
	});

only(
	'discard',
	'commits are given up only on request, or with a volatile ring',
	sub { $_->{discard} || volatile_lost() });
always(
	'discard',
	'and then they are',
	sub {
			 ($_->{discard} || volatile_lost())
		  && ($_->{discard} && $_->{force} || !fits() && !out_of_reach())
		  && !nothing_found()
		  && plain()
		  && !restore()
		  && !$_->{label};
	});
only(
	'discard',
	'a ring that is merely out of reach takes force',
	sub { !out_of_reach() || $_->{force} });
only(
	'discard',
	'and none goes if pg_wal is lost too',
	sub { !$_->{no_checkpoint} });

always(
	'set_aside',
	'a restored cluster is never refused for a ring',
	sub { restore() && !nothing_found() && plain() && !$_->{its_ring} });
only(
	'set_aside',
	'a label alone sets aside neither a ring that fits nor the live marker',
	sub { restore() || $_->{label} && !fits() && !$_->{original} });

only(
	'repair',
	'a repair needs an upstream, and pg_wal',
	sub { $_->{stream} && !$_->{no_checkpoint} });
only(
	'repair',
	'and begins only for a ring that is lost',
	sub {
		$_->{repairing}
		  || !fits() && !out_of_reach() && $_->{ring} ne 'locked';
	});
always(
	'repair',
	'for which it does begin',
	sub {
			 $_->{stream}
		  && $_->{marker} eq 'ok'
		  && $_->{ring} =~ /missing|damaged|unreadable|foreign/
		  && plain()
		  && !restore()
		  && !($_->{label} || $_->{discard} || $_->{volatile} || $_->{named});
	});
always(
	'repair|refuse.*',
	'only a discard or the ring itself ends a repair',
	sub {
		$_->{repairing}
		  && !$_->{discard}
		  && !volatile_lost()
		  && !($_->{its_ring} && fits());
	});

always(
	'refuse.*',
	'a standby whose files are ahead of its WAL never starts as a primary',
	sub { $_->{early} });
always(
	'refuse.*',
	'single-user mode does not run on a standby that has discarded a ring',
	sub { $_->{single} && $_->{discarded} && !$_->{settled} });

done_testing();
