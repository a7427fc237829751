# A node of a ManagedPair that pg_auto_failover's keeper looks after, or their monitor.
package KeeperNode;

use strict;
use warnings FATAL => 'all';

use parent 'ManagedPair';

use Carp       qw(croak);
use Daemon     qw(kill_daemon patiently start_daemon);
use File::Temp qw(tempdir);
use NvwalTest  qw(run_program);
use PostgreSQL::Test::Utils;

# It needs TCP, and every user of the machine can reach a loopback port.
my $password = join '', map { int rand 1e9 } 1 .. 3;
my $HBA = join '',
  map { "local $_ all trust\nhost $_ all 127.0.0.1/32 scram-sha-256\n" }
  qw(all replication);

# The server's own log goes to the same file as the keeper's, through a link.
my $LOGGING = <<'CONF';
log_directory = '..'
log_filename = 'server.log'
password_encryption = scram-sha-256
CONF

# Where it keeps its settings, its state and its process ids.
my %home = map { $_ => tempdir(CLEANUP => 1) }
  qw(XDG_CONFIG_HOME XDG_DATA_HOME XDG_RUNTIME_DIR);

my $monitor;

sub environment
{
	return (
		%ENV, %home,
		PGPASSWORD => $password,
		PG_REGRESS_SOCK_DIR => shift->host);
}

sub pg_autoctl
{
	my ($self, @arguments) = @_;
	local %ENV = $self->environment;
	my ($status, $out, $err) =
	  run_program('pg_autoctl', @arguments, '--pgdata' => $self->data_dir);
	append_to_file($self->logfile, "$out$err");
	croak "pg_autoctl @arguments failed with status $status:\n$err"
	  if $status != 0;
	return;
}

sub start_keeper
{
	my ($self) = @_;
	local %ENV = $self->environment;
	$self->{keeper} = start_daemon(
		$self->logfile,
		qw(setsid pg_autoctl run),
		'--pgdata' => $self->data_dir);
	return;
}

# The keeper's processes and the postmaster are one process group.  Freeze them all, so that
# none reacts to the death of another.  crash() kills the server, and then the rest.
sub kill_manager
{
	my ($self) = @_;
	my $group = $self->{keeper}{KIDS}[0]{PID};
	kill 'STOP', -$group;
	$self->_update_pid(1);
	kill 'STOP', $self->children;
	$self->{group} = $group;
	return;
}

sub crash
{
	my ($self) = @_;
	$self->SUPER::crash;
	kill 'KILL', -$self->{group};
	kill_daemon(delete $self->{keeper});

	# As after a reboot.  Init may be slow to reap the processes that this names.
	unlink glob "$home{XDG_RUNTIME_DIR}/pg_autoctl" . $self->data_dir . '/*';
	return;
}

sub register
{
	my ($self, $kind, @arguments) = @_;
	symlink $self->logfile, $self->basedir . '/server.log'
	  or croak "symlink: $!";
	$self->pg_autoctl(
		'create', $kind, @arguments,
		qw(--hostname 127.0.0.1 --listen 127.0.0.1 --skip-pg-hba --no-ssl),
		'--pgport' => $self->port,
		'--pgctl' => $self->config_data('--bindir') . '/pg_ctl');
	return $self->start_keeper;
}

sub register_node
{
	my ($self) = @_;
	return $self->register(
		'postgres',
		'--name' => $self->name,
		'--dbname' => 'postgres',
		'--monitor' => 'postgres://autoctl_node@127.0.0.1:'
		  . $monitor->port
		  . '/pg_auto_failover');
}

sub require_passwords
{
	my ($self) = @_;
	unlink $self->data_dir . '/pg_hba.conf';
	return $self->append_conf('pg_hba.conf', $HBA);
}

sub set_password
{
	my ($self, $role) = @_;
	return patiently("role $role",
		sub { $self->sql("ALTER ROLE $role PASSWORD '$password'"); 1 });
}

sub start_monitor
{
	my ($name) = @_;
	$monitor = __PACKAGE__->new($name);
	$monitor->init;
	$monitor->require_passwords;
	$monitor->append_conf('postgresql.conf', $LOGGING . <<'CONF');
log_statement = none
pgautofailover.health_check_period = 1s
pgautofailover.health_check_retry_delay = 200ms
pgautofailover.node_considered_unhealthy_timeout = 4s
pgautofailover.primary_demote_timeout = 1s
pgautofailover.startup_grace_period = 1s
CONF
	$monitor->register('monitor');
	return $monitor->set_password('autoctl_node');
}

sub stop_monitor { return $monitor->crash }

sub found_cluster
{
	my ($self) = @_;
	start_monitor($self->name . '_monitor');
	$self->require_passwords;
	$self->append_conf('postgresql.conf', $LOGGING);
	$self->stop;
	$self->register_node;
	return $self->set_password('pgautofailover_replicator');
}

sub join_cluster { return shift->register_node }
sub take_over    { return $monitor->pg_autoctl(qw(perform switchover)) }
sub boot         { return shift->start_keeper }

sub await_roles
{
	my ($self, $standby) = @_;
	my $roles =
	  $self->name . '|primary' . "\n" . $standby->name . '|secondary';
	return patiently(
		'a primary and a secondary',
		sub {
			$monitor->safe_psql('pg_auto_failover', <<'SQL') eq $roles;
SELECT nodename, reportedstate FROM pgautofailover.node
WHERE reportedstate = goalstate AND health = 1 ORDER BY reportedstate::text
SQL
		});
}

1;
