# Name each hunk of a patch that fits in more than one place in a tree, and fail if any does.
#
# Usage: perl check-hunks.pl TREE PATCH
#
# patch would take the place that is nearest to the hunk's line number, with no word.  Those
# numbers are of another release, or of another major.
use strict;
use warnings FATAL => 'all';

my ($tree, $patch) = @ARGV;
my $name = $patch =~ s{.*/patches/}{}r;
my $status = 0;

sub slurp
{
	my ($path) = @_;
	open my $file, '<', $path or die "could not read $path: $!\n";
	my $text = do { local $/ = undef; <$file> };
	close $file;
	return $text;
}

my (undef, @diffs) = split m{^--- a/(.*)\n\+\+\+ .*\n}m, slurp($patch);
while (my ($path, $hunks) = splice @diffs, 0, 2)
{
	# patch reports a missing file, and a hunk that fits nowhere.
	next unless -f "$tree/$path";
	my $source = "\n" . slurp("$tree/$path");
	my $number = 0;

	# An editor may have trimmed a blank line of context, which patch accepts.
	while ($hunks =~ /^@@ -\d+(?:,(\d+))? .*\n((?:[-+ ].*\n|\n)*)/mg)
	{
		my ($length, $body) = ($1 // 1, $2);
		my @old = map { s/^[- ]//r } grep { !/^\+/ } split /^/, $body;
		my $wanted = join '', splice @old, 0, $length;
		my @lines;
		push @lines, substr($source, 0, pos $source) =~ tr/\n//
		  while $source =~ /\n(?=\Q$wanted\E)/g;
		$number++;
		next if @lines < 2;
		printf STDERR
		  "%s:%d: hunk #%d of %s fits here, and also at line %s\n",
		  $path, shift @lines, $number, $name, join ', ', @lines;
		$status = 1;
	}
}
exit $status;
