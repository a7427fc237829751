# Write the branches that branches.sh has made back to patches/.
#
# Usage: perl write-series.pl REPOSITORY DIRECTORY MAJOR...
#
# Each commit's subject and body open its patch.  A hunk that is the same on all
# majors goes there, and any other to a folder that is named for its majors.
use strict;
use warnings FATAL => 'all';

use File::Basename qw(dirname);
use File::Path     qw(make_path);

my $HEADER = 'src/include/access/xlogprovider.h';
my ($repository, $directory, @majors) = @ARGV;

sub git
{
	my (@arguments) = @_;
	open my $output, '-|', 'git', '-C', $repository, @arguments
	  or die "could not run git: $!\n";
	my $text = do { local $/ = undef; <$output> };
	close $output or die "\"git @arguments\" failed\n";
	return $text;
}

# Each as [path, its first line, the rest].
sub hunks_of
{
	my ($commit) = @_;
	my @hunks;
	for my $file (
		split /^(?=diff --git )/m,
		git(qw(diff-tree -p --no-commit-id --diff-algorithm=myers),
			$commit, '--', ":!$HEADER"))
	{
		my ($path) = $file =~ m{^\+\+\+ b/(.*)}m;
		push @hunks, [ $path, $1, $2 ]
		  while $file =~ /^(@@ .*\n)((?:[-+ \\].*\n)+)/mg;
	}
	return @hunks;
}

sub as_patch
{
	my (@hunks) = @_;
	my %seen;
	return join '', map {
			($seen{ $_->[0] }++ ? '' : "--- a/$_->[0]\n+++ b/$_->[0]\n")
		  . $_->[1]
		  . $_->[2]
	} @hunks;
}

# The files of one step of the series, given its commit on each major.
sub files_of
{
	my ($number, %commit) = @_;
	my ($message, $name) =
	  git(qw(log -1 --format=%B), $commit{ $majors[0] }) =~
	  /(.*\n)\nPatch: ([\w-]+)\s*\z/s
	  or die
	  "commit $commit{$majors[0]} does not end with a line such as \"Patch: standby\"\n";
	my (%hunks, %majors_with, %in_folder);
	for my $major (@majors)
	{
		$hunks{$major} = [ hunks_of($commit{$major}) ];
		$majors_with{"@$_[0, 2]"}{$major} = 1 for @{ $hunks{$major} };
	}

	# The line numbers are those of the first major that has the hunk.
	for my $major (@majors)
	{
		for my $hunk (@{ $hunks{$major} })
		{
			my @with = grep { $majors_with{"@$hunk[0, 2]"}{$_} } @majors;
			my $folder = @with == @majors ? '.' : join '-', sort @with;
			push @{ $in_folder{$folder} }, $hunk if $with[0] == $major;
		}
	}
	my %files = map {
		("$_/$number-$name.patch" => as_patch(@{ $in_folder{$_} // [] }))
	} '.', keys %in_folder;
	substr $files{"./$number-$name.patch"}, 0, 0, "$message\n";
	return %files;
}

my %commits = map {
	$_ => [ split ' ', git(qw(rev-list --reverse), "stock-$_..nvwal-$_") ]
} @majors;
my %files = ('xlogprovider.h' => git('show', "nvwal-$majors[0]:$HEADER"));
for my $major (@majors)
{
	die
	  "branches nvwal-$major and nvwal-$majors[0] differ in their number of commits, or in $HEADER\n"
	  if @{ $commits{$major} } != @{ $commits{ $majors[0] } }
	  || git('show', "nvwal-$major:$HEADER") ne $files{'xlogprovider.h'};
}
for my $step (keys @{ $commits{ $majors[0] } })
{
	%files = (
		%files, files_of($step + 1, map { $_ => $commits{$_}[$step] } @majors)
	);
}
for my $name (keys %files)
{
	make_path(dirname("$directory/$name"));
	open my $file, '>', "$directory/$name"
	  or die "could not write $name: $!\n";
	print {$file} $files{$name};
	close $file or die "could not write $name: $!\n";
}
