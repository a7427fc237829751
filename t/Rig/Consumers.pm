# The logical consumers of a Rig::Cluster: a subscriber with a ring and a disk of its own, and
# a Rig::Decoder that polls.  They begin anew after a failover, and at no other time.
package Rig::Consumers;

use strict;
use warnings FATAL => 'all';

use Rig::Node;

use NvwalTest   qw(eventually);
use Rig::Cycles qw(pick tally);
use Rig::Decoder;
use Test::More;

sub new
{
	my ($class, $primary, $ledger) = @_;
	my $subscriber = Rig::Node->create(
		'subscriber',
		disk => Rig::Disk->new,
		settings => {
			'nvwal.on_lost_ring' => 'discard',
			wal_retrieve_retry_interval => '50ms'
		});
	$subscriber->start;
	$subscriber->sql(<<'SQL');
CREATE TABLE head (client int PRIMARY KEY, n int, total bigint, txn int);
CREATE TABLE entry (txn int, part int, payload text, serial bigint PRIMARY KEY);
CREATE TABLE local_work (n int);
SQL
	$primary->sql(<<'SQL');
ALTER TABLE entry REPLICA IDENTITY USING INDEX entry_serial_key;
CREATE PUBLICATION everything FOR TABLE t, head, entry;
SQL
	my $self = bless { subscriber => $subscriber, ledger => $ledger }, $class;
	$self->_begin_with($primary);
	return $self;
}

sub drop_slots
{
	my ($node) = @_;
	$node->client->rows(
		"SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_type = 'logical'"
	);
	return;
}

sub _begin_with
{
	my ($self, $primary) = @_;
	my $subscriber = $self->{subscriber};
	$subscriber->sql(<<'SQL') if $self->{publisher};
ALTER SUBSCRIPTION everything DISABLE;
ALTER SUBSCRIPTION everything SET (slot_name = NONE);
DROP SUBSCRIPTION everything;
TRUNCATE t, head, entry;
SQL
	drop_slots($primary);
	$subscriber->sql(
		sprintf
		  "CREATE SUBSCRIPTION everything CONNECTION '%s' PUBLICATION everything WITH (synchronous_commit = %s)",
		$primary->connstr . ' dbname=postgres',
		pick(qw(off local)));
	$subscriber->until_true(
		"NOT EXISTS (SELECT FROM pg_subscription_rel WHERE srsubstate <> 'r')"
	);
	$subscriber->sql('SELECT nvwal_drain()');
	$self->{decoder} = Rig::Decoder->new($primary, $self->{ledger});
	$self->{publisher} = $primary;
	return;
}

# Consumers drain the publisher's ring.  Until the next check, leave it to fill.
sub pause
{
	my ($self) = @_;
	$self->{subscriber}->stop;
	$self->{decoder}->pause;
	return;
}

# A commit of the subscriber's own takes what it has applied to its ring.
sub cut_subscriber
{
	my ($self, $wipe) = @_;
	my $subscriber = $self->{subscriber};
	return if $subscriber->has_exited;
	$subscriber->client->rows('INSERT INTO local_work VALUES (1)') for 1 .. 3;
	$subscriber->cut_power;
	$subscriber->lose_ring if $wipe;
	$subscriber->shuffle_settings;
	tally($wipe ? 'subscriber rings wiped' : 'subscriber rings kept', 1);
	return;
}

# Assert that both have every transaction of the primary, and no other.  The code commits
# a row, and returns the query that finds it.
sub check
{
	my ($self, $primary, $beat) = @_;
	my $subscriber = $self->{subscriber};
	$subscriber->start if $subscriber->has_exited;
	if ($primary == $self->{publisher})
	{
		is( $primary->client->text(
				"SELECT count(*) FROM pg_replication_slots WHERE slot_name IN ('everything', 'decoder')"
			),
			2,
			'the primary has kept its logical slots') or return;
		$self->{decoder}->check;
		tally('discards that kept the logical slots', 1)
		  if $primary->{announced};
	}
	else
	{
		$self->_begin_with($primary);
	}

	my ($query, $connection) = ($beat->(), $subscriber->client);
	eventually('the subscriber to catch up',
		sub { $connection->rows($query) });
	is($subscriber->digest, $primary->digest,
		'the subscriber has the rows of the primary');
	return;
}

sub stop { return shift->{subscriber}->stop }

1;
