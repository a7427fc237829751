# Write the branches that branches.sh has made back to patches/.
#
# Usage: perl write-series.pl REPOSITORY DIRECTORY MAJOR... <FIXES
#
# Each commit's subject and body open its patch.  A hunk that is the same on all
# majors goes there, and any other to a folder that is named for its majors.
#
# Any line of context can change in a minor release, and the hunk then no longer fits.
# So each gets the least context with which it fits in only one place on every major.
# It has as much before as after, or patch would take it to be at an end of its file.
#
# The patches in fixes/ are written again in the same way.  FIXES has a line for each
# major of each: the major, the Git trees before and after it, and the patch's path.
use strict;
use warnings FATAL => 'all';

use File::Basename qw(basename dirname);
use File::Path     qw(make_path);
use List::Util     qw(all first max min);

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

# What differs between two trees, in order.  Each edit replaces the lines of "source" from
# index "from" up to "to".  "body" is that change as a hunk shows it, with no context.
sub edits_between
{
	my ($before, $after) = @_;
	my @edits;
	for my $diff (
		split /^(?=diff --git )/m,
		git(qw(diff-tree -U1 --diff-algorithm=myers),
			$before, $after, '--', ":!$HEADER"))
	{
		my ($path) = $diff =~ m{^--- a/(.*)\n\+\+\+ b/}m
		  or die "a patch cannot add or remove a file:\n$diff\n";
		my @source = split /^/, git('show', "$before:$path");
		while ($diff =~ /^@@ -(\d+).*\n( .*\n)?((?:[-+ ].*\n)*[-+].*\n)/mg)
		{
			my ($from, $body) = ($1 - ($2 ? 0 : 1), $3);
			push @edits,
			  {
				path => $path,
				source => \@source,
				from => $from,
				to => $from + (() = $body =~ /^[- ]/mg),
				body => $body
			  };
		}
	}
	return \@edits;
}

# These lines of an edit's file, as context.
sub context
{
	my ($edit, $from, $to) = @_;
	my $source = $edit->{source};
	return join '',
	  map { " $_" } @$source[ max($from, 0) .. min($to - 1, $#$source) ];
}

sub hunk_text
{
	my ($edit, $lines) = @_;
	return
		context($edit, $edit->{from} - $lines, $edit->{from})
	  . $edit->{body}
	  . context($edit, $edit->{to}, $edit->{to} + $lines);
}

sub old_side { return shift =~ s/^\+.*\n//mgr =~ s/^.//mgr }
sub new_side { return shift =~ s/^-.*\n//mgr =~ s/^.//mgr }

# A hunk in a major's folder comes after the shared ones, so count with and without the others.
sub fits_once
{
	my ($edit, $text, $edits) = @_;
	my $wanted = old_side($text);
	my @patched = @{ $edit->{source} };
	splice @patched, $_->{from}, $_->{to} - $_->{from}, new_side($_->{body})
	  for reverse grep { $_ != $edit && $_->{path} eq $edit->{path} } @$edits;
	return
	  all { 1 == (() = join('', "\n", @$_) =~ /\n(?=\Q$wanted\E)/g) }
	  $edit->{source}, \@patched;
}

# Join two edits if this much context would make their hunks overlap.  Returns whether it did.
sub join_neighbours
{
	my ($edits, $lines) = @_;
	for my $i (1 .. $#$edits)
	{
		my ($one, $next) = @$edits[ $i - 1, $i ];
		next
		  if $one->{path} ne $next->{path}
		  || $next->{from} - $one->{to} >=
		  ($one->{lines} // $lines) + ($next->{lines} // $lines);
		$one->{body} .=
		  context($one, $one->{to}, $next->{from}) . $next->{body};
		$one->{to} = $next->{to};
		splice @$edits, $i, 1;
		return 1;
	}
	return 0;
}

# Give each major's edits their "lines" of context, and the "majors" that share the hunk.
sub choose_context
{
	my (%edits) = @_;
	delete $_->{lines} for map { @$_ } values %edits;
	for (
		my $lines = 1;
		grep { !$_->{lines} } map { @$_ } values %edits;
		$lines++)
	{
		return choose_context(%edits)
		  if grep { join_neighbours($_, $lines) } values %edits;
		my (%alike, %is_ambiguous);
		for my $major (grep { $edits{$_} } @majors)
		{
			for my $edit (grep { !$_->{lines} } @{ $edits{$major} })
			{
				my $text = hunk_text($edit, $lines);
				my $key = "$edit->{path}\n$text";
				$alike{$key}{$major} = $edit;
				$is_ambiguous{$key} ||=
				  !fits_once($edit, $text, $edits{$major});
			}
		}
		for my $same (@alike{ grep { !$is_ambiguous{$_} } keys %alike })
		{
			@$_{qw(lines majors)} = ($lines, [ grep { $same->{$_} } @majors ])
			  for values %$same;
		}
	}
	return;
}

sub as_patch
{
	my (@edits) = @_;
	my ($patch, %growth) = ('');
	for my $edit (@edits)
	{
		my $path = $edit->{path};
		my $text = hunk_text($edit, $edit->{lines});
		my $line = 1 + max($edit->{from} - $edit->{lines}, 0);
		my ($old, $new) = map { tr/\n// } old_side($text), new_side($text);
		my $scope = first { /^[A-Za-z_](?!\w*:)/ }
		  reverse @{ $edit->{source} }[ 0 .. $edit->{from} - 1 ];

		$patch .= "--- a/$path\n+++ b/$path\n" unless exists $growth{$path};
		$patch .= sprintf(
			'@@ -%d,%d +%d,%d @@ %.80s',
			$line, $old, $line + ($growth{$path} // 0),
			$new, $scope // '') =~ s/\s*\z/\n/r . $text;
		$growth{$path} += $new - $old;
	}
	return $patch;
}

# Takes the trees before and after a patch, for each of its majors.  Returns the hunks for
# each folder, where "." has those that all share.  The line numbers are those of the first
# major that has the hunk.
sub hunks_by_folder
{
	my (%trees) = @_;
	my %edits = map { $_ => edits_between(@{ $trees{$_} }) } keys %trees;
	my %in_folder = ('.' => []);
	choose_context(%edits);
	for my $major (keys %edits)
	{
		for my $edit (grep { $_->{majors}[0] == $major } @{ $edits{$major} })
		{
			my @with = sort @{ $edit->{majors} };
			push
			  @{ $in_folder{ @with == keys %edits ? '.' : join '-', @with } },
			  $edit;
		}
	}
	return map { $_ => as_patch(@{ $in_folder{$_} }) } keys %in_folder;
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
	my %hunks =
	  hunks_by_folder(map { $_ => [ "$commit{$_}^", $commit{$_} ] } @majors);
	substr $hunks{'.'}, 0, 0, "$message\n";
	return map { ("$_/$number-$name.patch" => $hunks{$_}) } keys %hunks;
}

# A fix keeps its bug report, and stays one file.
sub file_of_fix
{
	my ($path, %trees) = @_;
	my $name = 'fixes/' . basename($path);
	my %hunks = hunks_by_folder(%trees);
	die
	  "the context of $name differs between its majors, so make it a fix for each\n"
	  if keys %hunks > 1;
	open my $file, '<', $path or die "could not read $path: $!\n";
	my $text = do { local $/ = undef; <$file> };
	close $file;
	return $name => $text =~ s{^(diff --git |--- )a/.*}{$hunks{'.'}}msr;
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

my %fixes;
while (my $line = <STDIN>)
{
	my ($major, $before, $after, $path) = split ' ', $line =~ s/\n//r, 4;
	$fixes{$path}{$major} = [ $before, $after ];
}
%files = (%files, map { file_of_fix($_, %{ $fixes{$_} }) } keys %fixes);

for my $name (keys %files)
{
	make_path(dirname("$directory/$name"));
	open my $file, '>', "$directory/$name"
	  or die "could not write $name: $!\n";
	print {$file} $files{$name};
	close $file or die "could not write $name: $!\n";
}
