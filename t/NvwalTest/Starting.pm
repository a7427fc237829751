# The methods of NvwalTest for a start that may be refused, or never take connections.
package NvwalTest::Starting;

use strict;
use warnings FATAL => 'all';

use parent 'NvwalTest::StartChecks';

use Carp qw(croak);
use Digest::SHA;
use Fcntl                   qw(:flock);
use File::Find              qw(find);
use NvwalTest::Util         qw(eventually run_program);
use PostgreSQL::Test::Utils qw(append_to_file slurp_file);

# Start a server that may never take connections, and wait until it logs this.
# Returns what it has logged.
sub start_until
{
	my ($self, $pattern) = @_;
	append_to_file($self->logfile, '');
	my $offset = -s $self->logfile;
	my $launched = system(
		'pg_ctl', 'start', '--no-wait', '--silent',
		'--pgdata' => $self->data_dir,
		'--log' => $self->logfile,
		'--options' => '--cluster-name=' . $self->name);
	croak 'could not run pg_ctl' if $launched != 0;
	$self->wait_for_log($pattern, $offset);
	$self->{_pid} = eval {
		0 + (split /\n/, slurp_file($self->data_dir . '/postmaster.pid'))[0];
	};
	return slurp_file($self->logfile, $offset);
}

# As start_until, for a server that then stops by itself.
sub start_until_stopped
{
	my ($self) = @_;
	my $log = $self->start_until(qr/database system is shut down/);
	eventually('the server to exit',
		sub { !-e $self->data_dir . '/postmaster.pid' });
	$self->{_pid} = undef;
	return $log;
}

# Returns the exit status and messages of a session in single-user mode.
sub single_user
{
	my ($self) = @_;
	return (
		run_program(
			'postgres', '--single', '-D', $self->data_dir, 'postgres')
	)[ 0, 2 ];
}

# Another node's ring, in a directory that the two share.
sub _is_in_use
{
	my ($path) = @_;
	open my $file, '<', $path or return 0;
	my $is_free = flock $file, LOCK_SH | LOCK_NB;
	close $file;
	return !$is_free;
}

# A digest of all that a refusal has to leave alone.
sub fingerprint
{
	my ($self) = @_;
	my $digest = Digest::SHA->new(1);
	my @roots =
	  grep { -d }
	  map({ $self->data_dir . "/$_" }
		qw(global pg_wal pg_xact pg_replslot base/5)), $self->ring_dir;
	find(
		{
			no_chdir => 1,
			preprocess => sub { return (sort @_) },
			wanted => sub {
				$digest->add($_);
				$digest->addfile($_, 'b') if -f && -r && !_is_in_use($_);
			}
		},
		@roots);
	return $digest->hexdigest;
}

# Try to start, and return whether it worked and what was logged.
sub try_start
{
	my ($self) = @_;
	my $offset = -s $self->logfile // 0;
	local $self->{may_exit} = 1;
	my $started = $self->start(fail_ok => 1) && $self->{_pid} ? 1 : 0;
	return ($started, slurp_file($self->logfile, $offset));
}

1;
