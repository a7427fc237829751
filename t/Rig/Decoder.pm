# The consumer of a logical slot, which has to see every transaction of a
# Rig::Ledger for as long as the slot exists.
package Rig::Decoder;

use strict;
use warnings FATAL => 'all';

use NvwalTest qw(lsn_number);
use Test::More;

# The first statement lets the slot's restart position move, which has it saved.
# Each change to "head" comes with its transaction's id, and each commit with none.
my $PEEK = <<'SQL';
SELECT FROM pg_log_standby_snapshot();
SELECT lsn, substring(data FROM '^table public.head: .* txn\[integer\]:(\d+)')
FROM pg_logical_slot_peek_changes('decoder', NULL, NULL)
WHERE data LIKE 'table public.head:%' OR data LIKE 'COMMIT%'
SQL

sub new
{
	my ($class, $node, $ledger) = @_;
	my $self = bless { node => $node, ledger => $ledger }, $class;
	$self->create_slot;
	$ledger->set_visitor(sub { $self->_job });
	return $self;
}

sub create_slot
{
	my ($self) = @_;
	$self->{position} =
	  $self->{node}->client->text(
		"SELECT lsn FROM pg_create_logical_replication_slot('decoder', 'test_decoding')"
	  );
	$self->_reset;
	return;
}

sub _reset
{
	my ($self) = @_;
	@$self{qw(checked seen busy)} = ($self->{ledger}->last_id, {}, 0);
	return;
}

# Do not poll until the next check.
sub pause
{
	my ($self) = @_;
	$self->{busy} = 1;
	return;
}

sub has_slot
{
	my ($self) = @_;
	return
	  scalar $self->{node}->client->rows(
		"SELECT 1 FROM pg_replication_slots WHERE slot_name = 'decoder'");
}

# Note the changes, and return the SQL that confirms them.  Like a subscriber,
# go on from our own position, however far behind it the slot is.
sub _consume
{
	my ($self, @rows) = @_;
	my $txn;
	for my $row (grep { @$_ } @rows)
	{
		my ($lsn, $id) = @$row;
		if ($id)
		{
			$txn = $id;
		}
		elsif (lsn_number($lsn) > lsn_number($self->{position}))
		{
			$self->{position} = $lsn;
			$self->{seen}{$txn} = 1 if $txn;
		}
		undef $txn unless $id;
	}
	return <<"SQL";
SELECT pg_replication_slot_advance(slot_name, '$self->{position}') FROM pg_replication_slots
WHERE slot_name = 'decoder' AND confirmed_flush_lsn < '$self->{position}'
SQL
}

# The end of the last commit that the consumer has seen.
sub position { return shift->{position} }

# Two steps, so that nothing is confirmed whose reply a power cut has eaten.
sub _job
{
	my ($self) = @_;
	my $confirm;
	return if $self->{busy};
	$self->{busy} = 1;
	return (
		[ $PEEK, sub { $confirm = $self->_consume(@_) } ],
		[ sub { $confirm }, sub { $self->{busy} = 0 } ]);
}

# Assert that the consumer has seen just the transactions that the primary has.  The ledger
# must be at rest.
sub check
{
	my ($self) = @_;
	my $connection = $self->{node}->client;
	$connection->rows($self->_consume($connection->rows($PEEK)));
	my %unmatched = %{ $self->{seen} };
	my @problems = map { "$_ is skipped" }
	  grep { !delete $unmatched{$_} }
	  $self->{ledger}->ids_after($self->{checked});
	push @problems, map { "$_ is a phantom" } sort keys %unmatched;
	$self->_reset;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is(join(', ', @problems),
		'', 'the slot has given every transaction, and no other');
}

1;
