# Check that the C source includes in one direction, and through public headers.
#
# Usage: perl scripts/check-includes.pl    (at the top of the source)
use strict;
use warnings FATAL => 'all';

use File::Find    qw(find);
use File::Slurper qw(read_text);

# A folder may include those of the layers before its own.  From the fourth on, each has one
# way in: the header that is named for it.
my @layers = (
	[qw(port)], [qw(ring)],
	[qw(recovery segment)], [qw(pg_nvwal settings stats)],
	[qw(running)], [qw(startup)],
	[qw(commit standby trial)], [qw(patched unpatched views)],
	[qw(.)]);
my %layer_of;
@layer_of{ @{ $layers[$_] } } = ($_) x @{ $layers[$_] } for keys @layers;

# Files that share a header do not show by their includes which of them uses which.  So the
# functions and variables that they use count too, except in these pairs, where the first
# file is used by the second and also uses it.
my %calls_back = map { $_ => 1 } (
	'running/drain running/lifecycle',
	'running/page_images running/lifecycle',
	'running/stuck_receiver running/lifecycle',
	'settings/directory settings/settings',
	'running/replace_policy running/watchdog',
	'startup/repair_settings startup/repair');

my (@problems, %uses, %cleared);

sub folder_of
{
	my ($unit) = @_;
	return $unit =~ m{^(\w+)/} ? $1 : '.';
}

sub is_private
{
	my ($unit) = @_;
	my $folder = folder_of($unit);
	return $unit ne "$folder/$folder" if $layer_of{$folder} >= 3;
	return scalar(read_text("src/$unit.h") =~ /Private to this folder/);
}

sub check_file
{
	my ($path) = @_;
	my $unit = $path =~ s{^src/|\.[ch]$}{}gr;
	my $folder = folder_of($unit);
	my $text = read_text($path);

	return push @problems,
	  "$path is in no folder that has a place in the order"
	  if !exists $layer_of{$folder} || $folder eq '.' && $path ne 'nvwal.c';
	push @problems, "$path uses libpmem"
	  if $text =~ /<libpmem\.h>/ && $folder ne 'ring';

	for my $used ($text =~ /^#include "(.*)\.h"/mg)
	{
		push @problems,
		  "$path names $used.h without its folder, or by a relative path"
		  if $used =~ /\.\./ || $folder ne "." && -e "src/$folder/$used.h";
		next if !-e "src/$used.h" || $used eq $unit;
		$uses{$unit}{$used} = 1 if $used ne "$folder/$folder";
		next if folder_of($used) eq $folder;
		push @problems,
		  "$path includes $used.h, against the order of the folders"
		  if $layer_of{ folder_of($used) } >= $layer_of{$folder}
		  || folder_of($used) eq 'pg_nvwal'
		  || $folder eq 'pg_nvwal' && folder_of($used) eq 'segment';
		push @problems,
		  "$path includes $used.h, which is private to its folder"
		  if is_private($used);
	}
	return;
}

sub find_symbol_uses
{
	my (@sources) = @_;
	my (%code, %defined_in);
	for my $path (@sources)
	{
		my $unit = $path =~ s{^src/|\.c$}{}gr;
		my $folder = folder_of($unit);
		$code{$unit} =
		  read_text($path) =~ s{/\*.*?\*/|"(?:\\.|[^"\\\n])*"}{}gsr;
		$defined_in{$folder}{$_} = $unit
		  for $code{$unit} =~ /^(?!static)\w[\w *]*\n(\w+)\(/mg,
		  $code{$unit} =~ /^(?!static|typedef)\w[\w ]* \*?(\w+)(?:;| =)/mg;
	}
	for my $unit (keys %code)
	{
		my $owner = $defined_in{ folder_of($unit) };
		$uses{$unit}{$_} = 1
		  for grep { $_ && $_ ne $unit && !$calls_back{"$unit $_"} }
		  map { $owner->{$_} } $code{$unit} =~ /(?<![.>\w])(\w+)/g;
	}
	return;
}

sub find_cycles
{
	my ($unit, @trail) = @_;
	return push @problems,
	  'these depend on each other: ' . join(' -> ', @trail, $unit)
	  if grep { $_ eq $unit } @trail;
	return if $cleared{$unit}++;
	find_cycles($_, @trail, $unit) for sort keys %{ $uses{$unit} // {} };
	return;
}

my @paths = ('nvwal.c');
find(sub { push @paths, $File::Find::name if /\.[ch]$/ }, 'src');
check_file($_) for sort @paths;
find_symbol_uses(
	grep { m{^src/.*\.c$} && exists $layer_of{ folder_of(s{^src/}{}r) } }
	  @paths);
find_cycles($_) for sort keys %uses;
print {*STDERR} "$_\n" for @problems;
exit(@problems ? 1 : 0);
