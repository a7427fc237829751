# An NvwalTest node that Patroni creates, starts and stops.
package PatroniNode;

use strict;
use warnings FATAL => 'all';

use parent 'NvwalTest';

use Daemon
  qw(free_address json_get kill_daemon patiently start_daemon write_json);
use JSON::PP;
use NvwalTest qw(run_program);
use PostgreSQL::Test::Utils;

my %CLUSTER_SETTINGS = (
	ttl => 20,
	loop_wait => 2,
	retry_timeout => 9,
	synchronous_mode => JSON::PP::true,
	synchronous_mode_strict => JSON::PP::true,
	postgresql => {
		use_pg_rewind => JSON::PP::true,
		parameters => {
			shared_preload_libraries => 'nvwal',
			'nvwal.medium' => 'emulated',
			'nvwal.size' => '4MB',
			'nvwal.allow_unpatched' => 'on',
			shared_buffers => '32MB',
			wal_keep_size => '256MB',
			wal_retrieve_retry_interval => '500ms',
			# Nothing may flush WAL behind the test's back.
			autovacuum => 'off',
			bgwriter_lru_maxpages => 0,
			checkpoint_timeout => '1h',
		},
	});

# Returns the server's settings that go with it.
sub make_storage
{
	my ($self) = @_;
	$self->{nvwal} =
	  { medium => 'emulated', ring_dir => $self->basedir . '/pmem' };
	mkdir $self->ring_dir or die "mkdir: $!";
	return;
}

# More of Patroni's "postgresql" section.
sub local_settings { return }

sub initdb_options
{
	return ('no-sync', { locale => 'C' }, { encoding => 'UTF8' });
}

# A member of the cluster that this etcd keeps, with a ring directory of its own.
sub member
{
	my ($class, $name, $etcd, %settings) = @_;
	my $self = $class->new($name);
	my $base = $self->basedir;
	my $listen = '127.0.0.1:' . $self->port;
	my $api = $self->{api} = free_address();

	# Every user of the machine can reach a loopback port.
	my $login =
	  { username => scalar getpwuid $<, password => $etcd->{secret} };

	my %parameters = $self->make_storage;
	$self->{config} = write_json(
		"$base/patroni.yml",
		{
			scope => 'nvwal',
			name => $name,
			etcd3 => { host => $etcd->{address} },
			restapi => {
				listen => $api,
				connect_address => $api,
				authentication => $login
			},
			watchdog => { mode => 'off' },
			bootstrap => {
				dcs => { %CLUSTER_SETTINGS, %settings },
				initdb => [ $self->initdb_options ]
			},
			postgresql => {
				listen => $listen,
				connect_address => $listen,
				use_unix_socket => JSON::PP::true,
				data_dir => $self->data_dir,
				$self->local_settings,
				pgpass => "$base/pgpass",
				authentication =>
				  { superuser => $login, replication => $login },
				basebackup => [ 'no-sync', { checkpoint => 'fast' } ],
				pg_hba => [
					map {
						(   "local $_ all trust",
							"host $_ all 127.0.0.1/32 scram-sha-256")
					} qw(all replication)
				],
				parameters => {
					%parameters,
					'nvwal.directory' => $self->ring_dir,
					unix_socket_directories => $self->host
				},
			},
		});
	return $self;
}

sub start_patroni
{
	my ($self) = @_;
	$self->mark_log;
	$self->{patroni} =
	  start_daemon($self->logfile, 'env', '--chdir', $self->basedir,
		'patroni', $self->{config});
	return;
}

sub mark_log
{
	my ($self) = @_;
	$self->{mark} = -s $self->logfile // 0;
	return;
}

# What Patroni and the server have logged since the mark, which each start sets.
sub news
{
	my ($self) = @_;
	return slurp_file($self->logfile, $self->{mark});
}

sub await_news
{
	my ($self, $pattern) = @_;
	return $self->wait_for_log($pattern, $self->{mark});
}

# What Patroni says of this node.
sub report { return json_get(shift->{api} . '/patroni') }

# A node that comes back to its lock passes for the primary before its server runs.
sub is_leader
{
	return (json_get(shift->{api} . '/primary')->{state} // '') eq 'running';
}

sub is_synchronous
{
	my $api = shift->{api};
	return scalar grep { %{ json_get("$api/$_") } } qw(synchronous quorum);
}

# A diverged node streams for a moment too, before Patroni stops it for a rewind.
# And until Patroni counts a server as running, it drops any change of its settings.
sub wait_until_streaming_from
{
	my ($self, $leader) = @_;
	patiently(
		$self->name . ' to stream from ' . $leader->name,
		sub {
			$self->sql(
				"SELECT sender_port FROM pg_stat_wal_receiver WHERE status = 'streaming'"
			  ) eq $leader->port
			  && $self->report->{state} eq 'running'
			  && $self->report->{timeline} == $leader->report->{timeline};
		});
	return;
}

# Returns the exit status and all the output.
sub patronictl
{
	my ($self, $command, @arguments) = @_;
	my ($status, $out, $err) = run_program(
		'patronictl',
		'--config-file' => $self->{config},
		$command, 'nvwal', @arguments, '--force');
	return "$status $out$err";
}

# Patroni restarts the server without telling us.
sub children
{
	my ($self, @arguments) = @_;
	$self->_update_pid(1);
	return $self->SUPER::children(@arguments);
}

# Kill the server and delete its ring before Patroni can notice.
sub lose_ring_under_patroni
{
	my ($self) = @_;
	my $ring = $self->status('ring_file');
	$self->mark_log;
	$self->{patroni}->signal('STOP');
	$self->_update_pid(1);
	$self->SUPER::crash;
	unlink $ring or die "unlink: $!";
	$self->{patroni}->signal('CONT');
	return;
}

# Send this replica nothing more, until the leader crashes.
sub cut_off
{
	my ($self, $replica) = @_;
	my $name = $replica->name;
	$replica->catch_up($self);
	kill 'STOP',
	  $self->sql(
		"SELECT pid FROM pg_stat_replication WHERE application_name = '$name'"
	  ) or die "kill: $!";
	return;
}

# Kill Patroni and the server, as the loss of their machine would.
sub crash
{
	my ($self) = @_;
	kill_daemon($self->{patroni});
	$self->_update_pid(1);
	return $self->SUPER::crash;
}

1;
