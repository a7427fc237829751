# The module of the first release still builds against the hook, and the binary
# that was built against that release's hook still works.
use strict;
use warnings FATAL => 'all';

use File::Path qw(make_path);
use NvwalTest  qw(run_program);
use PostgreSQL::Test::Utils;
use Test::More;

my $archive = "$ENV{NVWAL_STAGE}/released.tar";
plan skip_all => 'the first release is not in the Git history here'
  unless -s $archive;
plan skip_all => 'PostgreSQL 17 came after the first release'
  if $ENV{PG_MAJOR} == 17;

# Returns the path of the library.
sub build
{
	my ($with_own_header) = @_;
	my $tree = PostgreSQL::Test::Utils::tempdir();
	system_or_bail('tar', '-x', '-f', $archive, '-C', $tree);

	# The only header that has changed.  In src/, it hides the server's.
	if ($with_own_header)
	{
		my ($added) = slurp_file("$tree/patches/$ENV{PG_MAJOR}.patch") =~
		  m{^\+\+\+ b/src/include/access/xlogprovider.h\n@@.*\n((?:\+.*\n)+)}m;
		make_path("$tree/src/access");
		append_to_file("$tree/src/access/xlogprovider.h",
			$added =~ s/^\+//mgr);
	}
	my ($status, undef, $error) = run_program(qw(make -C), $tree,
		qw(PG_CONFIG=pg_config COPT=-Werror .built-for nvwal.so));
	is($status, 0, 'it builds') or diag $error;
	return $tree;
}

for my $case ([ 'rebuilt', 0 ], [ 'binary', 1 ])
{
	my ($name, $with_own_header) = @$case;
	my $tree = build($with_own_header);
	is( scalar(
			slurp_file("$tree/.deps/nvwal.Po") =~
			  m{ (\./)?src/access/xlogprovider.h})
		  || 0,
		$with_own_header,
		"$name: with the intended header");

	my $node = NvwalTest->create(
		$name,
		version => '1.0',
		conf => "dynamic_library_path = '$tree:\$libdir'");
	like(slurp_file("/proc/$node->{_pid}/maps"),
		qr/\Q$tree\E\/nvwal\.so/, "$name: it is loaded");
	my $standby = $node->standby("$name-standby");
	$standby->expect_standby_ring($node);
	my ($note) = $node->crash_with_commits;
	$node->starts_with(qr/nvwal restored [1-9]/,
		"$name: it recovers its ring");
	$standby->catch_up($node);
	is($_->count_of($note), 10, $_->name . ' has the commits')
	  for $node, $standby;

	$standby->stop;

	my $medium = $with_own_header ? 'block' : 'emulated';
	$node->configure(medium => $medium);
	$node->restart;
	($note) = $node->crash_with_commits;
	$node->append_conf('postgresql.conf',
		"dynamic_library_path = '\$libdir'");
	$node->start;
	is($node->count_of($note),
		10, "$name: this release recovers its $medium ring too");
	$node->stop;
}

done_testing();
