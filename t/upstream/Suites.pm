# Which of PostgreSQL's tests there are, and what its makefiles tell them.
package Suites;

use strict;
use warnings FATAL => 'all';

use File::Basename qw(basename);

# The name, the directory, and the runs of drive.pl that go with its t/*.pl.
my @SUITES = (
	[ regress => 'src/test/regress', 'sql' ],
	[ isolation => 'src/test/isolation', 'specs' ],
	[ recovery => 'src/test/recovery' ],
	[ subscription => 'src/test/subscription' ],
	[ pg_basebackup => 'src/bin/pg_basebackup' ],
	[ pg_rewind => 'src/bin/pg_rewind' ],
	[ pg_waldump => 'src/bin/pg_waldump' ],
	[ pg_walinspect => 'contrib/pg_walinspect', 'sql' ],
	[ test_decoding => 'contrib/test_decoding', 'sql', 'specs' ]);

sub names
{
	return map { $_->[0] } @SUITES;
}

# Each test is {suite, name, directory, arguments}, the last being perl's.
sub _tests_of
{
	my ($suite, $directory, @driven) = @_;
	$directory = "$ENV{UPSTREAM_TREE}/$directory";
	my $driver = "$ENV{NVWAL_STAGE}/source/t/upstream/drive.pl";
	my %arguments = (
		(map { $_ => [ $driver, $_ ] } @driven),
		(map { basename($_, '.pl') => [$_] } glob "$directory/t/*.pl"));
	die "error: \"$directory\" has no tests\n" unless %arguments;
	return map {
		+{
			suite => $suite,
			name => "$suite/$_",
			directory => $directory,
			arguments => $arguments{$_}
		}
	} sort keys %arguments;
}

# The tests that SUITE or SUITE/PREFIX selects, in their usual order.
sub select_tests
{
	my (@selectors) = @_;
	my @tests = map { _tests_of(@$_) } @SUITES;
	my %chosen;
	for my $selector (@selectors)
	{
		my $prefix = $selector =~ m{/} ? $selector : "$selector/";
		my @found = grep { index($_->{name}, $prefix) == 0 } @tests;
		die "error: the name of no test begins with \"$selector\"\n"
		  unless @found;
		$chosen{ $_->{name} } = 1 for @found;
	}
	return grep { !@selectors || $chosen{ $_->{name} } } @tests;
}

# The words of a variable in a directory's makefile.
sub make_variable
{
	my ($directory, $name) = @_;
	open my $make, '-|', 'make', '--silent', '--no-print-directory',
	  "--directory=$directory", "--eval=show-variable: ; \@echo \$($name)",
	  'NO_GENERATED_HEADERS=yes', 'show-variable'
	  or die "could not run make: $!\n";
	my @words = map { split ' ' } <$make>;
	close $make
	  or die "could not read $name from the makefile in $directory\n";
	return @words;
}

# What "make check" would export.  Without it, tests skip themselves.
sub environment
{
	my $regress = "$ENV{UPSTREAM_TREE}/src/test/regress";
	my $value = sub { return join ' ', make_variable($regress, shift) };
	return (
		(   map { $_ => $value->($_) }
			  qw(enable_injection_points with_icu LZ4 TAR)),
		GZIP_PROGRAM => $value->('GZIP'),
		PG_REGRESS => "$regress/pg_regress",
		REGRESS_SHLIB => "$regress/regress.so",
		top_builddir => $ENV{UPSTREAM_TREE},
		PGPORT => 65432);
}

1;
