# The core hook stays small, and has the same interface on every major.
use strict;
use warnings FATAL => 'all';

use JSON::PP;
use PostgreSQL::Test::Utils;
use Test::More;

my %limit = (15 => 480, 17 => 350, 18 => 350);

# Added and removed lines that are neither blank nor part of a comment.
sub lines_of_code
{
	return scalar grep { m{^[-+](?!--|\+\+)\s*(?!/\*|\*[ /\t-]|\*$)\S} }
	  split /\n/, shift;
}

my %interface;
for my $file (glob 'patches/*.patch')
{
	my ($major) = $file =~ /(\d+)/;
	my $patch = slurp_file($file) =~ s/\A.*?^(?=diff )//msr;
	my $lines = lines_of_code($patch);
	ok($lines > 0 && $lines <= $limit{$major},
		"$file has $lines lines of code, of $limit{$major}");
	unlike($patch, qr/nvwal|pmem/i, "$file names no provider");
	($interface{$major}) = $patch =~
	  /(#define WAL_PROVIDER_API_VERSION.*\} WalProviderCallbacks;)/s;
}
ok($interface{18} && $interface{$_} eq $interface{18},
	"$_ has the same callbacks as 18")
  for 15, 17;

my $meta = decode_json(slurp_file('META.json'));
my ($version) = slurp_file('nvwal.control') =~ /default_version = '(.*)'/;
like($_, qr/^\Q$version\E\.\d+$/,
	'META.json has the version of nvwal.control')
  for $meta->{version}, $meta->{provides}{nvwal}{version};

done_testing();
