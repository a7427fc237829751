# The hint of a refusal is whole, whatever has led to the refusal.
use strict;
use warnings FATAL => 'all';

use File::Temp ();
use List::Util qw(uniq);
use NvwalTest  qw(needs_hook run_program);
use NvwalUnit  qw(compile);
use Test::More;

my ($status, $output) = run_program(
	compile(
		'cc', 'hints', '-O0', glob('src/{recovery,ring,ring/*,port}/*.c'),
		'-lpmem'));
my @hints = uniq split /\n/, $output;
ok($status == 0 && @hints > 30, 'the combinations give many hints');

sub none_matches
{
	my ($pattern, $name) = @_;
	return is_deeply([ grep { $_ =~ $pattern } @hints ], [], $name);
}

none_matches(
	qr/^(Otherwise|If none|If the device is gone)/,
	'none begins as if something came before it');
none_matches(qr/^(?![A-Z"])|[^.]$|\.  [^A-Z"]|\. \S|   /,
	'each is made of full sentences');
none_matches(qr/Otherwise.*Otherwise/, 'none has two last resorts');
none_matches(qr/discard_ring = '0{16}'/,
	'none offers a setting that would do nothing');

SKIP:
{
	needs_hook("a standby's ring");
	my $primary = NvwalTest->create(
		'primary',
		medium => 'replicated',
		ring_dir => File::Temp::tempdir(
			'nvwal-XXXXXX',
			DIR => '/dev/shm',
			CLEANUP => 1));
	my $standby = $primary->standby('standby');
	$standby->expect_standby_ring($primary);
	my $ring = $standby->status('ring_file');
	$standby->crash;
	$primary->stop;
	unlink $ring, $standby->data_dir . '/standby.signal';
	$standby->refuses(
		qr/HINT:  Start with standby.signal .*nvwal.discard_ring/,
		'a snapshot of a replicated node, started by itself');
}

done_testing();
