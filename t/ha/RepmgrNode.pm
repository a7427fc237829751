# A node of a ManagedPair that repmgr and repmgrd look after.
package RepmgrNode;

use strict;
use warnings FATAL => 'all';

use parent 'ManagedPair';

use Carp       qw(croak);
use Daemon     qw(kill_daemon start_daemon);
use File::Copy qw(copy);
use File::Temp qw(tempdir);
use NvwalTest  qw(run_program);
use PostgreSQL::Test::Utils;

my $nodes = 0;

# A switchover reaches the other node by ssh.  Here that node is on this machine.
my $fake = tempdir(CLEANUP => 1);
append_to_file("$fake/ssh", <<'SH');
#!/bin/sh
while [ "$1" = -o ]; do shift 2; done
shift
exec sh -c "$*"
SH

# Built with assertions, PostgreSQL's pg_rewind aborts on any target that is behind the fork.
# So that case gets the unpatched release's, which wants a server of its own version beside it.
my $stock = "$ENV{NVWAL_OTHER_SERVER}/bin";
my $release = tempdir(CLEANUP => 1);
copy("$stock/pg_rewind", $release) or croak "copy: $!";
append_to_file("$release/postgres", <<"SH");
#!/bin/sh
[ "\$1" != -V ] || exec '$stock/postgres' -V
exec postgres "\$@"
SH

# repmgr throws away what pg_rewind and its single-user server print.
append_to_file("$fake/logged", <<'SH');
#!/bin/sh
exec "$@" 2>>"$NODE_LOG"
SH

chmod(0755, glob "$fake/* $release/*") == 4
  or croak "chmod: $!";

sub config_file { return shift->basedir . '/repmgr.conf' }

sub conninfo
{
	my ($self) = @_;
	return sprintf 'host=%s port=%d user=%s dbname=postgres', $self->host,
	  $self->port, scalar getpwuid $<;
}

sub write_config
{
	my ($self) = @_;
	my $file = $self->config_file;

	# A clone and a rewind both copy the other node's port.
	my $pg_ctl = sprintf 'pg_ctl -D %s -l %s -o --port=%d', $self->data_dir,
	  $self->logfile, $self->port;
	my %settings = (
		node_id => $self->{id} = ++$nodes,
		node_name => $self->name,
		conninfo => $self->conninfo,
		data_directory => $self->data_dir,
		pg_bindir => $self->config_data('--bindir'),
		ssh_options => '',
		use_replication_slots => 'yes',
		pg_basebackup_options => '--no-sync',
		service_start_command => "$pg_ctl start",
		service_stop_command => "$pg_ctl stop",
		service_restart_command => "$pg_ctl restart",
		failover => 'automatic',
		promote_command => "repmgr -f $file standby promote",
		follow_command => "repmgr -f $file standby follow",
		repmgrd_pid_file => $self->basedir . '/repmgrd.pid',
		monitor_interval_secs => 1,

		# Each event that repmgrd records is a local commit, which drains a replicated ring.
		child_nodes_check_interval => 3600,
		reconnect_attempts => 2,
		reconnect_interval => 1);
	append_to_file($file, "$_ = '$settings{$_}'\n") for sort keys %settings;
	return;
}

# Its output goes to the node's log.  Dies unless it works.
sub repmgr
{
	my ($self, @arguments) = @_;
	local @ENV{qw(PATH NODE_LOG)} = ("$fake:$ENV{PATH}", $self->logfile);
	my ($status, $out, $err) =
	  run_program('repmgr', '-f', $self->config_file, @arguments);
	append_to_file($self->logfile, "$out$err");
	croak "repmgr @arguments failed with status $status:\n$err"
	  if $status != 0;
	return;
}

sub start_repmgrd
{
	my ($self) = @_;
	unlink $self->basedir . '/repmgrd.pid';
	$self->{repmgrd} = start_daemon($self->basedir . '/repmgrd.log',
		'repmgrd', '-f', $self->config_file, '--daemonize=false');
	return;
}

sub kill_manager { return kill_daemon(shift->{repmgrd}) }

sub found_cluster
{
	my ($self) = @_;
	$self->write_config;
	$self->repmgr(qw(primary register));
	$self->reload_with(synchronous_standby_names => '*');
	return $self->start_repmgrd;
}

sub join_cluster
{
	my ($self, $primary) = @_;
	$self->write_config;
	$self->repmgr(qw(standby clone --fast-checkpoint --dbname),
		$primary->conninfo);
	$self->repmgr(qw(node service --action=start));
	$self->repmgr(qw(standby register --wait-sync));
	return $self->start_repmgrd;
}

sub take_over { return shift->repmgr(qw(standby switchover)) }

sub boot
{
	my ($self, $primary, %how) = @_;
	my $is_behind = $how{ring_lost} && !$how{diverged};

	# The promotion is over once repmgr has recorded it.
	$primary->until_true(
		"type = 'primary' FROM repmgr.nodes WHERE node_id = $primary->{id}");

	# Until a checkpoint, an unpatched 15's pg_rewind takes the primary to be on its old timeline.
	$primary->sql('CHECKPOINT') if $is_behind;
	$self->repmgr(
		qw(node rejoin),
		'--dbname' => $primary->conninfo,
		'--config-archive-dir' => $self->basedir,
		'--force-rewind=logged '
		  . ($is_behind ? "$release/" : '')
		  . 'pg_rewind');
	return $self->start_repmgrd;
}

# repmgrd fails over only from the upstream that it is watching.
sub await_roles
{
	my ($self, $standby) = @_;
	my $id = $self->{id};
	$self->until_true(<<"SQL");
max(event_timestamp) FILTER (WHERE details ~ '^monitoring cluster primary') >
  coalesce(max(event_timestamp) FILTER (WHERE event = 'standby_promote'), '-infinity')
FROM repmgr.events WHERE node_id = $id
SQL
	return $standby->until_true(
		"repmgr.get_upstream_node_id() = $id AND NOT repmgr.repmgrd_is_paused()"
	);
}

1;
