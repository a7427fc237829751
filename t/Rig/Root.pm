# Move a test that was started as root into mount and IPC namespaces of its
# own, and make it the server's user, with as_root() as the way back.  Whatever
# the test mounts is thus seen by nobody else, and goes when the test does.
#
# This happens as the module is loaded, so load it before PostgreSQL's modules,
# which create files.
package Rig::Root;

use strict;
use warnings FATAL => 'all';

use Carp     qw(croak);
use Exporter qw(import);
use IPC::Run;
use Test::More;

our @EXPORT_OK = qw(as_root root_run);

my $uid;

# The saved user ID stays root.  A program that we start does not inherit it.
sub _drop_root
{
	$< = $uid;
	$> = $uid;
	croak "could not become user $uid: $!" if $< != $uid || $> != $uid;
	return;
}

sub as_root
{
	my ($code) = @_;
	$> = 0;
	$< = 0;
	croak "could not become root again: $!" if $< != 0 || $> != 0;
	my $result;
	my $succeeded = eval { $result = $code->(); 1 };
	my $error = $@;
	_drop_root();
	die $error unless $succeeded;
	return $result;
}

sub _run
{
	my (@command) = @_;
	my $output = '';
	local $ENV{PATH} = "$ENV{PATH}:/usr/sbin:/sbin";
	IPC::Run::run(\@command, '<', \undef, '>&', \$output)
	  or die "\"@command\" failed: $output\n";
	chomp $output;
	return $output;
}

# Run a program as root and return its output; die if it fails.
sub root_run
{
	my (@command) = @_;
	return as_root(sub { _run(@command) });
}

sub _enter_namespaces
{
	my @unshare = qw(unshare --mount --ipc --propagation private);
	my $namespace = readlink '/proc/self/ns/mnt' // 'unknown';
	return if ($ENV{NVWAL_OUTER_NAMESPACE} // $namespace) ne $namespace;
	croak 'unshare left the test in the same mount namespace'
	  if $ENV{NVWAL_OUTER_NAMESPACE};

	eval { _run(@unshare, 'true'); 1 }
	  or plan skip_all => 'loop mounts need a private mount namespace: '
	  . ($@ =~ s/\s+/ /gr);
	$ENV{NVWAL_OUTER_NAMESPACE} = $namespace;
	exec @unshare, $^X, $0 or croak "could not run unshare: $!";
}

plan skip_all => 'loop mounts need root' if $> != 0;
my $user = $ENV{NVWAL_TEST_USER} // croak 'NVWAL_TEST_USER is not set';
_enter_namespaces();

($uid, my $gid) = (getpwnam $user)[ 2, 3 ];
croak "\"$user\" is not an unprivileged user" unless $uid;
$( = $gid;
$) = "$gid $gid";
_drop_root();
@ENV{qw(USER LOGNAME)} = ($user, $user);
$ENV{PG_TEST_PORT_DIR} = "$ENV{TESTDATADIR}/ports";

1;
