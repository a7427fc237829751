# Every refusal in the source has an entry in the runbook's index, and every entry a message.
use strict;
use warnings FATAL => 'all';

use List::Util qw(all any uniq);
use PostgreSQL::Test::Utils;
use Test::More;

my $LITERAL = qr/"(?:[^"\\]|\\.)*"/;

my ($index) = slurp_file('docs/runbook.md') =~
  /^## Index of messages(.*)^### PostgreSQL's own/ms;
my @entries = map { /`(.*?)`/g } $index =~ /^\| (`.*?) \|/mg;

my ($source, @refusals) = ('');
for my $file (glob 'nvwal.c src/*/*.c src/*/*/*.c')
{
	my $text = slurp_file($file);
	$source .= $text =~ s/\\"/"/gr;
	next if $file =~ m{/(pg_nvwal|views|port)/};
	while ($text =~
		/ereport\((?:FATAL|ERROR|elevel)((?:$LITERAL|[^()"]|\((?1)\))*)\)/g)
	{
		push @refusals,
		  map { substr($_, 1, -1) =~ s/\\"/"/gr =~ s{%X/%X|%\w}{…}gr }
		  $1 =~ /errmsg\(\s*($LITERAL)/g;
	}
}

sub pattern_of
{
	return join '.*', map { quotemeta } split /…/, shift, -1;
}

cmp_ok(scalar @refusals, '>', 30, 'the refusals are found');
for my $refusal (uniq @refusals)
{
	my $whole = pattern_of($refusal);
	ok((any { $refusal =~ pattern_of($_) || /^$whole$/ } @entries),
		"the runbook has: $refusal");
}
for my $entry (@entries)
{
	ok((all { index($source, s/^"? *| *"?$//gr) >= 0 } split /…/, $entry),
		"the source has: $entry");
}

done_testing();
