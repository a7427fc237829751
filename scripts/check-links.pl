# Check that each relative link in these Markdown files leads to a file, and to a heading in it.
#
# Usage: perl scripts/check-links.pl FILE...
use strict;
use warnings FATAL => 'all';

use File::Basename qw(dirname);
use File::Slurper  qw(read_text);

sub prose_of
{
	return read_text(shift) =~ s/^ *```.*?^ *```//msgr;
}

# As GitHub names them.
sub anchors_of
{
	return
	  map { lc =~ s/[^\w -]//gr =~ tr/ /-/r } prose_of(shift) =~ /^#+ (.*)/mg;
}

my $problems = 0;
for my $page (@ARGV)
{
	for my $link (grep { !/^\w+:/ } prose_of($page) =~ /\]\(([^)]+)\)/g)
	{
		my ($path, $anchor) = split /#/, $link;
		my $target = $path eq '' ? $page : dirname($page) . "/$path";
		next
		  if -e $target
		  && (!defined $anchor || grep { $_ eq $anchor } anchors_of($target));
		print {*STDERR} "$page: the link to $link is dead\n";
		$problems++;
	}
}
exit($problems ? 1 : 0);
