# Kill the machine under load, and find every acknowledged commit.  One kill
# serves a cluster for each way of using a DAX filesystem, as boots are slow.
use strict;
use warnings FATAL => 'all';

use Machine;
use Server;
use Test::More;

my @CLIENTS = (1, 2);

# Of each client.  At 7 kB a commit, the clients wrap a 1MB ring between them.
my $COMMITS = 100;

my %CASES = (
	mapped => { 'nvwal.size' => '4MB' },
	staged => { 'nvwal.mode' => 'staged', wal_buffers => '2MB' },
	direct => { 'nvwal.write_method' => 'direct' },
	open_direct => {
		'nvwal.write_method' => 'open_direct',
		'nvwal.partial_page_writes' => 'on'
	},
	mmap => { 'nvwal.write_method' => 'mmap', wal_on_dax => 1 },
	mmap_without_ring => {
		'nvwal.write_method' => 'mmap',
		'nvwal.partial_page_writes' => 'on',
		'nvwal.directory' => '',
		wal_on_dax => 1
	});

my $machine = Machine->new(keys %CASES);
$machine->boot;
my @servers =
  map { Server->new($machine, $_, %{ $CASES{$_} }) } sort keys %CASES;
my @with_ring = grep { $_->name ne 'mmap_without_ring' } @servers;

# A client's commit n is two rows, and the notice is its acknowledgement.
my $SCHEMA = <<'SQL';
CREATE EXTENSION nvwal;
CREATE EXTENSION amcheck;
CREATE TABLE t (client int, n int, half int, body text,
	PRIMARY KEY (client, n, half));
ALTER TABLE t ALTER body SET STORAGE PLAIN;
CREATE FUNCTION body(n int) RETURNS text RETURN repeat(md5(n::text), n * 37 % 220);
CREATE PROCEDURE load(cluster text, client int) LANGUAGE plpgsql AS $$
BEGIN
	FOR n IN 1..1000000 LOOP
		INSERT INTO t VALUES (client, n, 1, body(n)), (client, n, 2, body(n));
		COMMIT;
		RAISE NOTICE 'acknowledged % % %', cluster, client, n;
		PERFORM pg_sleep(0.01);
	END LOOP;
END $$;
SQL

# What the kernel says of process $PID: each mapping that has MAP_SYNC, and each
# file that is open with O_DIRECT.
$machine->run(<<'SH');
cat >/tmp/describe <<'END'
awk '/^[0-9a-f]+-/ { path = $6 } /^VmFlags:.* sf / { print "MAP_SYNC", path }' /proc/$PID/smaps
for info in $(grep -lE '^flags:.*[4-7][0-7]{4}$' /proc/$PID/fdinfo/*); do
	echo O_DIRECT $(readlink /proc/$PID/fd/${info##*/})
done
END
SH

# The filler overflows every ring, so this backend has to write segments.
my $WRAP_AND_DESCRIBE = <<'SQL';
SELECT count(pg_logical_emit_message(true, 'filler', repeat('x', 100000)))
FROM generate_series(1, 45);
CHECKPOINT;
SELECT active, medium, mode, ring_commits > 0 FROM nvwal_status, pg_stat_nvwal;
SELECT pg_backend_pid() AS pid \gset
\setenv PID :pid
\! sh /tmp/describe
SQL

for my $server (@servers)
{
	my $name = $server->name;
	$server->start;
	my $seen = $server->sql($SCHEMA . $WRAP_AND_DESCRIBE);
	like(
		$seen,
		qr{^O_DIRECT /disk/$name/pg_wal/[0-9A-F]{24}$}m,
		"$name: segments are written with O_DIRECT") if $name =~ /direct/;
	like(
		$seen,
		qr{^MAP_SYNC /pmem/$name-wal/[0-9A-F]{24}$}m,
		"$name: segments are mapped with MAP_SYNC") if $name =~ /mmap/;
	next unless grep { $_ == $server } @with_ring;

	my $mode = $CASES{$name}{'nvwal.mode'} // 'mapped';
	like(
		$seen,
		qr{^MAP_SYNC /pmem/$name/\S+\.ring$}m,
		"$name: the ring is mapped with MAP_SYNC");
	like($seen, qr/^t\|pmem\|$mode\|t$/m,
		"$name: commits go to a ring on medium pmem in mode $mode");
}

# grep passes each line on in one write, so that the clients' lines do not mix.
my $load = '';
for my $server (@servers)
{
	my ($psql, $name) = ($server->psql_command, $server->name);
	$load .=
		"$psql -c \"CALL load('$name', $_)\" 2>&1 |"
	  . " /usr/bin/grep --line-buffered '' >/dev/ttyS2 2>&1 &\n"
	  for @CLIENTS;
}
$machine->run($load);

# Returns {cluster => {client => its last acknowledged commit}}.
sub acknowledged
{
	my %last;
	for my $line ($machine->recorded)
	{
		$line =~ /^NOTICE:  acknowledged (\w+) (\d+) (\d+)$/
		  or die "a client failed: $line";
		$last{$1}{$2} = $3;
	}
	return \%last;
}

$machine->wait_for(
	'the clients to commit',
	sub {
		my $last = acknowledged();
		return !grep { ($_ // 0) < $COMMITS }
		  map { @{ $last->{ $_->name } }{@CLIENTS} } @servers;
	});

$machine->kill9;
my $last = acknowledged();
$machine->boot;

my $restored = 0;
for my $server (@servers)
{
	my $name = $server->name;
	$server->forget_pid;
	my ($bytes) = $server->start =~ /nvwal restored (\d+) bytes/;
	$restored++ if $bytes;
	note "$name: ", $bytes // 0, ' bytes of WAL came from the ring';

	for my $client (@CLIENTS)
	{
		my $count = $last->{$name}{$client};
		is( $server->sql(
				"SELECT count(DISTINCT n) FROM t WHERE client = $client AND n <= $count"
			),
			$count,
			"$name: all $count commits of client $client are there");
	}
	is($server->sql(<<'SQL'), "0\n0\n", "$name: none is torn or damaged");
SELECT count(*) FROM (SELECT FROM t GROUP BY client, n
	HAVING count(*) FILTER (WHERE body = body(n)) <> 2) AS torn;
SELECT count(*) FROM verify_heapam('t');
SELECT bt_index_check('t_pkey', heapallindexed => true);
SQL
}

# Now and then the kill finds a ring just drained.
cmp_ok($restored, '>', @with_ring / 2, 'most rings held WAL at the kill');

$machine->kill9;
done_testing();
