# Check that the C source includes in one direction, and through its own headers.
#
# Usage: perl scripts/check-includes.pl    (at the top of the source)
use strict;
use warnings FATAL => 'all';

use File::Basename qw(dirname);
use File::Find     qw(find);

# What each folder may include, beside itself.
my %may_use = (
	'.' => [qw(server segment recovery ring port)],
	server => [qw(segment recovery ring port)],
	pg_nvwal => [qw(recovery ring port)],
	segment => [qw(ring port)],
	recovery => [qw(ring port)],
	ring => [qw(port)],
	port => []);

my (@problems, %uses, %cleared);

sub slurp
{
	my ($path) = @_;
	open my $file, '<', $path or die "could not open $path: $!\n";
	my $text = do { local $/ = undef; <$file> };
	close $file;
	return $text;
}

sub is_private
{
	return scalar(slurp('src/' . shift() . '.h') =~ /Private to this folder/);
}

sub check_file
{
	my ($path) = @_;
	my $unit = $path =~ s{^src/|\.[ch]$}{}gr;
	my $folder = dirname($unit);
	my $text = slurp($path);

	return push @problems,
	  "$path is in no folder that has a place in the order"
	  if !$may_use{$folder} || $folder eq '.' && $path ne 'nvwal.c';
	push @problems, "$path does not include a header of its own"
	  if $path =~ m{^src/.*\.c$}
	  && $unit !~ m{/(main|sqlfuncs)$}
	  && $text !~ /^#include "\Q$unit\E\.h"/m;
	push @problems, "$path uses libpmem"
	  if $text =~ /<libpmem\.h>/ && $folder ne 'ring';

	for my $used ($text =~ /^#include "(.*)\.h"/mg)
	{
		push @problems,
		  "$path names $used.h without its folder, or by a relative path"
		  if $used =~ /\.\./ || $folder ne "." && -e "src/$folder/$used.h";
		next if !-e "src/$used.h" || $used eq $unit;
		$uses{$unit}{$used} = 1;
		next if dirname($used) eq $folder;
		push @problems,
		  "$path includes $used.h, against the order of the folders"
		  if !grep { $_ eq dirname($used) } @{ $may_use{$folder} };
		push @problems,
		  "$path includes $used.h, which is private to its folder"
		  if is_private($used);
	}
	return;
}

sub find_cycles
{
	my ($unit, @trail) = @_;
	return push @problems,
	  'these include each other: ' . join(' -> ', @trail, $unit)
	  if grep { $_ eq $unit } @trail;
	return if $cleared{$unit}++;
	find_cycles($_, @trail, $unit) for sort keys %{ $uses{$unit} // {} };
	return;
}

my @paths = ('nvwal.c');
find(sub { push @paths, $File::Find::name if /\.[ch]$/ }, 'src');
check_file($_)         for sort @paths;
find_cycles($_)        for sort keys %uses;
print {*STDERR} "$_\n" for @problems;
exit(@problems ? 1 : 0);
