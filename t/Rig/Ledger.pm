# A random workload of concurrent clients, and a model of what it must leave.
#
# Each transaction counts itself in its client's row of "head", adds rows to
# "entry", and removes what that client added $WINDOW transactions earlier.  So
# the database stays small, and all of it follows from each client's count.
#
# The model's clock ticks with every query and reply, which orders any two
# transactions that did not overlap.
package Rig::Ledger;

use strict;
use warnings FATAL => 'all';

use Carp       qw(croak);
use List::Util qw(max min);
use NvwalTest  qw(run_program);
use Rig::Client;
use Rig::Cycles qw(pick tally);
use Test::More;
use Time::HiRes qw(usleep);

my $CLIENTS = 4;
my $WINDOW = 15;

# How many of each in 200 jobs.  The later ones sync pg_wal, and so are rare.
my @MIX = (
	('small') x 124,
	('two_phase') x 16,
	('large') x 20,
	('nested') x 16,
	('aborted') x 8,
	('ddl') x 8,
	('vacuum') x 3,
	('checkpoint') x 2,
	('switch') x 2,
	'larger_than_ring');

my %CHORES = (
	checkpoint => 'CHECKPOINT',
	switch => 'SELECT pg_switch_wal()',
	vacuum => 'VACUUM (SKIP_LOCKED, TRUNCATE false) head, entry',
	aborted => "BEGIN; INSERT INTO entry VALUES (0, 0, 'aborted'); ROLLBACK");

my @CATALOGS = qw(pg_class pg_attribute pg_type pg_depend);
my @WRITTEN = ('public.*', map { "pg_catalog.$_" } @CATALOGS);

sub new
{
	my ($class, $node) = @_;
	$node->sql(<<"SQL");
CREATE TABLE head (client int PRIMARY KEY, n int, total bigint, txn int);
CREATE TABLE entry (txn int, part int, payload text, serial bigserial UNIQUE);
ALTER TABLE entry ALTER payload SET STORAGE EXTERNAL;
CREATE INDEX ON entry (txn);
INSERT INTO head SELECT g - 1, 0, 0, 0 FROM generate_series(1, $CLIENTS) g;
CHECKPOINT;
SQL
	return bless {
		two_phase_syncs => $node->{nvwal}{medium} =~ /volatile|replicated/
		? 1
		: 0,
		clock => 0,
		synced => 0,
		checked => 0,
		last_id => 0,
		history => [ map { [] } 1 .. $CLIENTS ]
	}, $class;
}

# The statements that add a transaction's rows.
sub _body
{
	my ($txn) = @_;
	my ($id, $parts, $repeats) = @$txn{qw(id parts repeats)};
	my $insert = "INSERT INTO entry SELECT $id";
	my $payload = "repeat(md5('$id'), $repeats)";
	return map {
		"SAVEPOINT s; $insert, 0, 'undone'; ROLLBACK TO s; $insert, $_, $payload"
	  } 1 .. $parts
	  if $txn->{kind} eq 'nested';

	my @body = "$insert, g, $payload FROM generate_series(1, $parts) g";
	push @body,
	  "SELECT pg_logical_emit_message(true, 'filler', repeat('x', 1200000))"
	  if $txn->{kind} eq 'larger_than_ring';
	return @body;
}

# A client's DDL makes a table or drops it again, in turn.  A drop has to sync
# pg_wal, and tests rely on the small transactions not to.
sub _ddl
{
	my ($txn, $previous) = @_;
	my $side = $txn->{side} = $previous ? $previous->{side} : undef;
	return if $txn->{kind} ne 'ddl';
	$txn->{side} = $side ? undef : $txn->{id};
	return $side
	  ? "DROP TABLE side_$side"
	  : "CREATE TABLE side_$txn->{id} AS SELECT $txn->{id} AS txn";
}

# A job is a list of steps, each the SQL and what to do with its rows.
sub _transaction
{
	my ($self, $client, $txn) = @_;
	my $history = $self->{history}[$client];
	my $id = $txn->{id} = ++$self->{last_id};
	my $old = @$history >= $WINDOW ? $history->[ -$WINDOW ] : undef;
	$txn->{total} = $id + (@$history ? $history->[-1]{total} : 0);
	$txn->{sent} = ++$self->{clock};
	my @ddl = _ddl($txn, @$history ? $history->[-1] : undef);
	push @$history, $txn;

	my $sql = join '; ', 'BEGIN',
	  "UPDATE head SET n = n + 1, total = total + $id, txn = $id WHERE client = $client",
	  _body($txn), $old ? "DELETE FROM entry WHERE txn = $old->{id}" : (),
	  @ddl;
	my $acknowledge = sub {
		$txn->{acknowledged} = ++$self->{clock};
		tally('acknowledged commits', 1);
	};
	return [ "$sql; COMMIT", $acknowledge ] if $txn->{kind} ne 'two_phase';
	return (
		[
			"$sql; PREPARE TRANSACTION '$id'",
			sub {
				$acknowledge->();
				$txn->{synced} = $self->{two_phase_syncs};
			}
		],
		[ "COMMIT PREPARED '$id'", sub { $self->{resolved}{$id} = 1 } ]);
}

sub _job
{
	my ($self, $client, $plan) = @_;
	my $kind = $plan->{kind};
	return $self->{visitor}->() if $kind eq 'visit';
	return $self->_transaction($client, $plan) unless $CHORES{$kind};

	my $sent = ++$self->{clock};
	return [
		$CHORES{$kind} . ($kind eq 'vacuum' ? ", $plan->{catalog}" : ''),
		sub {
			$self->{synced} = max($self->{synced}, $sent)
			  if $kind eq 'checkpoint';
		}
	];
}

sub _plan
{
	my ($self, $kind) = @_;
	$kind //= pick(@MIX, ('visit') x ($self->{visitor} ? 12 : 0));
	return {
		kind => $kind,
		parts => $kind eq 'nested' ? pick((2, 3, 5) x 10, 70) : pick(1, 1, 3),
		repeats => 1 + int rand($kind eq 'large' ? pick(300, 3000) : 8),
		catalog => pick(@CATALOGS)
	};
}

# Have the clients now and then run the job, if any, that this code returns.
sub set_visitor
{
	my ($self, $code) = @_;
	$self->{visitor} = $code;
	return;
}

sub _submit_step
{
	my ($session) = @_;
	my $sql = $session->{steps}[0][0];
	$session->{connection}->submit(ref $sql ? $sql->() : $sql);
	return;
}

sub _busy
{
	my ($self) = @_;
	return grep { @{ $_->{steps} } } @{ $self->{sessions} };
}

# Wait for some replies, or at most for this long.  The server is alive, so an error is a failure.
sub _pump
{
	my ($self, $seconds) = @_;
	my %session_of = map { $_->{connection} => $_ } $self->_busy;
	my @connections = map { $_->{connection} } $self->_busy;
	my @ready =
	  defined $seconds
	  ? Rig::Client::readable_within($seconds, @connections)
	  : Rig::Client::readable(@connections);
	for my $connection (@ready)
	{
		my $session = $session_of{$connection};
		my $reply = $connection->receive or next;
		my $step = shift @{ $session->{steps} };
		croak "$step->[0]: $reply->{error}" if $reply->{error};
		$step->[1]->(@{ $reply->{rows} });
		_submit_step($session) if @{ $session->{steps} };
	}
	return;
}

# Start this many jobs, of one kind or of the mix, and return while the last
# ones are still running.
sub run
{
	my ($self, $node, $count, $kind) = @_;
	my @plans = map { $self->_plan($kind) } 1 .. $count;
	$self->{sessions} //=
	  [ map { { client => $_, connection => $node->client, steps => [] } }
		  0 .. $CLIENTS - 1 ];
	while (@plans)
	{
		$self->_pump if $self->_busy == $CLIENTS;
		for my $session (grep { !@{ $_->{steps} } } @{ $self->{sessions} })
		{
			my $plan = shift @plans or last;
			$session->{steps} = [ $self->_job($session->{client}, $plan) ];
			_submit_step($session) if @{ $session->{steps} };
		}
	}
	return;
}

# Give each idle client a job, and take the replies that come within this time.  Unlike run(),
# this returns even if every client is stuck.
sub keep_busy
{
	my ($self, $node, $seconds, $kind) = @_;
	$self->run($node, $CLIENTS - ($self->{sessions} ? $self->_busy : 0),
		$kind);
	$self->_pump($seconds);
	return;
}

# Load the primary up to a random moment, and on the way check its set-up and
# that of any other nodes.
sub run_until_cut
{
	my ($self, $primary, @others) = @_;
	$self->run($primary, 3 * $CLIENTS, 'small');
	$_->expect_setup for $primary, @others;
	$self->run($primary, $CLIENTS + int rand 100);
	usleep(rand 1000);
	return;
}

# Read the clients' counts from another session.  What it sees is as good as acknowledged.
# Returns how many such commits had not been acknowledged yet.
sub observe
{
	my ($self, $connection) = @_;
	my @unanswered = grep { !$_->{acknowledged} }
	  map { $_->[1] ? $self->{history}[ $_->[0] ][ $_->[1] - 1 ] : () }
	  $connection->rows('SELECT client, n FROM head');
	$_->{acknowledged} = ++$self->{clock} for @unanswered;
	return scalar @unanswered;
}

# Let the running jobs finish.
sub finish
{
	my ($self) = @_;
	$self->_pump while $self->_busy;
	delete $self->{sessions};
	return;
}

# The server is dead, but what it had sent by then counts as acknowledged.
sub _hang_up
{
	my ($self) = @_;
	for my $session ($self->_busy)
	{
		my $reply = $session->{connection}->await;
		$session->{steps}[0][1]->(@{ $reply->{rows} }) unless $reply->{error};
	}
	delete $self->{sessions};
	return;
}

sub _commit_prepared
{
	my ($self, $connection) = @_;
	my @ids =
	  map { $_->[0] } $connection->rows('SELECT gid FROM pg_prepared_xacts');
	$connection->rows("COMMIT PREPARED '$_'") for @ids;
	return map { "transaction $_ is prepared again" }
	  grep { $self->{resolved}{$_} } @ids;
}

# Cut the model back to what has survived, and return what has not.
sub _remove_lost
{
	my ($self, $connection) = @_;
	my @lost;
	for my $row ($connection->rows('SELECT client, n FROM head'))
	{
		my $history = $self->{history}[ $row->[0] ];
		push @lost, splice @$history, min($row->[1], scalar @$history);
	}
	return @lost;
}

sub _expected_contents
{
	my ($self) = @_;
	my (@heads, @live, @sides);
	for my $history (@{ $self->{history} })
	{
		my $last = $history->[-1] // { total => 0, id => 0 };
		push @heads, join '|', 'head', scalar @heads, scalar @$history,
		  @$last{qw(total id)};
		push @sides, $last->{side} // ();
		push @live, @$history[ max(0, @$history - $WINDOW) .. $#$history ];
	}
	return @heads, 'sequence|t',
	  map({ "entry|$_->{id}|$_->{parts}|$_->{repeats}" } @live),
	  map { "side_$_|$_" } @sides;
}

sub _contents
{
	my ($connection) = @_;
	my @tables =
	  map { $_->[0] }
	  $connection->rows(
		"SELECT relname FROM pg_class WHERE relname LIKE 'side\\_%'");
	return split /\n/,
	  $connection->text(
		<<'SQL' . join '', map { "SELECT '$_', sum(txn) FROM $_;" } @tables);
SELECT 'head', * FROM head;
SELECT 'sequence', last_value >= (SELECT coalesce(max(serial), 0) FROM entry) FROM entry_serial_seq;
SELECT 'entry', txn, count(*), repeats
FROM (SELECT txn, CASE payload WHEN repeat(md5(txn::text), octet_length(payload) / 32)
                  THEN octet_length(payload) / 32 END AS repeats FROM entry) e
GROUP BY txn, repeats;
SQL
}

sub _differences
{
	my ($self, $connection) = @_;
	my %surplus;
	$surplus{$_}++ for _contents($connection);
	$surplus{$_}-- for $self->_expected_contents;
	return map { ($surplus{$_} > 0 ? 'unexpected' : 'missing') . " row $_" }
	  grep { $surplus{$_} } sort keys %surplus;
}

# With no relations named, this checks the whole database.
sub _corruption
{
	my ($node, @relations) = @_;
	my ($status, $out, $err) = run_program(
		'pg_amcheck', '--heapallindexed',
		map({ "--relation=$_" } @relations),
		$node->connstr('postgres'));
	return $status == 0 && "$out$err" eq '' ? () : "pg_amcheck: $out$err";
}

sub _report
{
	my ($name, @problems) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 2;
	return ok(!@problems, $name) || diag join "\n", @problems;
}

# Assert that a recovered primary is consistent and has every acknowledged
# commit.  With "may_lose", it has to have a prefix of them, no shorter than what
# was known to be in pg_wal; if it "was_standby", that is what the last check saw.
# Returns how many it has lost.
sub check_recovery
{
	my ($self, $node, %options) = @_;
	my $connection = $node->client;
	$self->_hang_up;
	$connection->rows('SET synchronous_commit = local');
	my $may_lose_synced = $options{may_lose} && $options{was_standby};
	my @problems = $self->_commit_prepared($connection);
	@problems = ()
	  if $may_lose_synced
	  || ($options{may_lose} && !$self->{two_phase_syncs});
	my @lost = grep { $_->{acknowledged} } $self->_remove_lost($connection);
	my $reached = max(
		$self->{ $may_lose_synced ? 'checked' : 'synced' },
		map { @$_ ? $_->[-1]{sent} : 0 } @{ $self->{history} });
	push @problems,
	  map { "acknowledged $_->{kind} transaction $_->{id} is lost" }
	  grep {
			 !$options{may_lose}
		  || ($_->{synced} && !$may_lose_synced)
		  || $_->{acknowledged} < $reached
	  } @lost;

	# A transaction that was in doubt has now been seen, and has to stay.
	$_->[-1]{acknowledged} //= $self->{clock}
	  for grep { @$_ } @{ $self->{history} };
	$self->{synced} = $self->{checked} = ++$self->{clock};
	_report(
		$node->name
		  . ' is consistent, with '
		  . ($options{may_lose} ? 'a prefix of the commits' : 'every commit'),
		@problems,
		$self->_differences($connection),
		_corruption($node, @WRITTEN));
	return scalar @lost;
}

# Assert that a node at rest holds just what the model does, and check all of it,
# or with "quick" what the workload writes to.
sub check_copy
{
	my ($self, $node, $name, %options) = @_;
	return _report(
		$name,
		$self->_differences($node->client),
		_corruption($node, $options{quick} ? @WRITTEN : ()));
}

# The ids of the transactions after this one that the model holds.
sub ids_after
{
	my ($self, $id) = @_;
	my @ids;
	for my $history (@{ $self->{history} })
	{
		for (my $i = $#$history; $i >= 0 && $history->[$i]{id} > $id; $i--)
		{
			push @ids, $history->[$i]{id};
		}
	}
	return @ids;
}

sub last_id { return shift->{last_id} }

1;
