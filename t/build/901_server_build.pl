# How the scripts get, verify, patch and build PostgreSQL.  A toy source tree,
# a mock apt and a web server on loopback stand in for the real ones.

use strict;
use warnings FATAL => 'all';

use Digest::SHA;
use File::Path qw(make_path);
use IO::Socket::INET;
use IPC::Run;
use POSIX ();
use PostgreSQL::Test::Utils;
use Test::More;

my $top = PostgreSQL::Test::Utils::tempdir_short();
my $checkout = "$top/my chéckout";
my $caches = 0;

sub write_file
{
	my ($path, $text) = @_;
	make_path($path =~ s{/[^/]*$}{}r);
	unlink $path;
	append_to_file($path, $text);
	chmod 0755, $path;
	return;
}

# Returns the tarball's checksum.  "make install" installs the file "greeting".
sub toy_release
{
	my ($version, $tarball) = @_;
	my $tree = "$top/trées here/postgresql-$version";
	write_file("$tree/greeting", "stock\n");
	write_file("$tree/contrib/Makefile", "all install:\n");
	write_file("$tree/configure",
		"#!/bin/sh\nPACKAGE_VERSION='$version'\necho prefix=\$2 >prefix.mk\n"
	);
	write_file("$tree/Makefile",
			"include prefix.mk\nall:\ninstall:\n"
		  . "\tinstall -D greeting \$(prefix)/bin/postgres\n");
	make_path($tarball =~ s{/[^/]*$}{}r);
	system_or_bail('tar', '-cjf', $tarball, '-C', "$top/trées here",
		"postgresql-$version");
	return Digest::SHA->new(256)->addfile($tarball)->hexdigest;
}

sub set_patch
{
	my ($from, $to) = @_;
	write_file("$checkout/patches/xlogprovider.h", "/* toy */\n");
	write_file("$checkout/patches/1-toy.patch",
		"--- a/greeting\n+++ b/greeting\n@@ -1 +1 @@\n-$from\n+$to\n");
	return;
}

# Returns the pid and URL of a server for the files under a directory.
sub serve
{
	my ($root) = @_;
	my $socket = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 5)
	  or die "could not listen: $!";
	my $pid = fork() // die "could not fork: $!";
	return ($pid, 'http://127.0.0.1:' . $socket->sockport) if $pid;

	alarm $PostgreSQL::Test::Utils::timeout_default;
	while (my $client = $socket->accept)
	{
		my ($path) = <$client> =~ /^GET (\S+)/;
		1 while <$client> =~ /\S/;
		$path =~ s{/$}{/index.html};
		print $client -f "$root$path"
		  ? "HTTP/1.0 200 OK\r\n\r\n" . slurp_file("$root$path")
		  : "HTTP/1.0 404 Not Found\r\n\r\n";
		close $client;
	}
	POSIX::_exit(0);
}

sub new_cache
{
	$ENV{NVWAL_CACHE} = "$top/cache" . ++$caches;
	return;
}

# Returns what the build said, after "OK" or "FAILED".
sub build
{
	my (%env) = @_;
	return script([ 'postgres.sh', 'optimised' ], %env);
}

sub script
{
	my ($command, %env) = @_;
	my ($name, @arguments) = @$command;
	local @ENV{ keys %env } = values %env;
	my $ok = IPC::Run::run([ "$checkout/scripts/$name", @arguments ],
		'>&', \my $output);
	return ($ok ? 'OK' : 'FAILED') . "\n$output";
}

sub installed
{
	return slurp_file("$ENV{NVWAL_CACHE}/18/optimised/install/bin/postgres");
}

my $tarball = "$top/www/v18.1/postgresql-18.1.tar.bz2";
my $sha = toy_release('18.1', $tarball);
my $other = "$top/óther: one/postgresql-18.2.tar.bz2";
my $other_sha = toy_release('18.2', $other);
toy_release('17.5', "$top/postgresql-17.5.tar.bz2");
write_file("$top/www/damaged/v18.1/postgresql-18.1.tar.bz2", 'garbage');

make_path($checkout);
system_or_bail('cp', '-r', 'scripts', $checkout);
write_file("$checkout/scripts/releases.txt", "18 18.1 $sha sid\n");
write_file("$checkout/scripts/deps.sh", "#!/bin/sh\n");
set_patch('stock', 'patched');

# The mock mirror lists 18.1, 18.2 and 18.3, and serves only $SERVED.  Its security suite
# has $SECURITY, if that is set, for those whose source list names the suite.
write_file("$top/bin/in-security", <<'END');
#!/bin/sh
for word; do
	case $word in Dir::Etc::sourceparts=*) sources=${word#*=} ;; esac
done
grep -qrx 'deb-src file:/security sid-security main' "$sources"
END
write_file("$top/bin/apt-cache", <<'END');
#!/bin/sh
printf 'Version: %s-1\n' 18.1 18.2 18.3
[ -z "$SECURITY" ] || ! in-security "$@" || echo "Version: $SECURITY-0+deb1"
END
write_file("$top/bin/apt-get", <<'END');
#!/bin/sh
case $* in
indextargets*COMPONENT*) echo 'sid main file:/mirror' ;;
indextargets*) printf '%s\n' 'sid file:/mirror' 'stable-security file:/security' ;;
*update) [ -n "$SECURITY" ] || ! in-security "$@" ;;
*"postgresql-18=$SERVED-1") cp "$FILE" "postgresql-18_$SERVED.orig.tar.bz2" ;;
*"postgresql-18=$SECURITY-0+deb1")
	in-security "$@" && cp "$FILE" "postgresql-18_$SECURITY.orig.tar.bz2" ;;
*) exit 100 ;;
esac
END

my ($web_server, $url) = serve("$top/www");
END { kill 'KILL', $web_server if $web_server; }

delete @ENV{qw(PG_SOURCE PG_SOURCE_SHA256 PG_RELEASE SERVED SECURITY)};
$ENV{PATH} = "$top/bin:$ENV{PATH}";
$ENV{PG_MAJOR} = 18;
$ENV{PG_DOWNLOAD_URL} = $url;
$ENV{no_proxy} = '127.0.0.1';

new_cache();
like(
	build(),
	qr/^OK.*Downloading \Q$url\E/s,
	'the source is downloaded when Debian serves none');
is(installed(), "patched\n", 'the patched server is installed');
is(build(), "OK\n", 'a second run has nothing to do');

set_patch('stock', 'changed');
unlike(build(), qr/FAILED|Configuring/, 'a changed patch keeps the tree');
is(installed(), "changed\n", 'a changed patch is built');

set_patch('absent', 'broken');
like(
	build(),
	qr/^FAILED.*greeting:1: hunk #1 of 1-toy.patch does not fit.*do not apply/s,
	'a patch that does not apply says where');
set_patch('stock', 'changed');
is(build(), "OK\n", 'a bad patch leaves the last build alone');

new_cache();
like(build(PG_DOWNLOAD_URL => "$url/damaged"),
	qr/^FAILED.*SHA-256.*hint:/s, 'a damaged download is refused');
like(
	build(PG_DOWNLOAD_URL => "$url/missing"),
	qr/^FAILED.*hint:.*PG_SOURCE/s,
	'with no source anywhere, the hint is PG_SOURCE');
like(build(SERVED => '18.1', FILE => $other),
	qr/^FAILED.*SHA-256/s,
	"Debian's copy of our release must have our checksum");
like(
	build(SERVED => '18.2', FILE => $other),
	qr/^OK.*18\.1-1.*18\.3-1.*Unpacking postgresql-18_18\.2/s,
	'versions that are listed but not served are passed over');
like(
	build(),
	qr/^OK.*WARNING: PostgreSQL 18\.1 is not served, so this uses 18\.2/s,
	'each build says that it has another release');
like(
	script([ 'in-server.sh', 'postgres' ]),
	qr/^FAILED.*18\.1 is not served.*hint: Add PG_RELEASE=18\.2/s,
	'and an install stops');
like(
	script(
		[ 'in-server.sh', 'postgres' ],
		PG_RELEASE => '18.2',
		SERVED => '18.2',
		FILE => $other),
	qr/^OK/,
	'unless that release is named');

new_cache();
unlike(
	build(PG_SOURCE => $tarball),
	qr/FAILED|Downloading/,
	'PG_SOURCE can be a tarball');
like(
	build(PG_SOURCE => $other),
	qr/^FAILED.*hint:.*PG_SOURCE_SHA256/s,
	'an unknown tarball needs its checksum');
like(build(PG_SOURCE => $other, PG_SOURCE_SHA256 => $other_sha),
	qr/^OK.*Configuring/s, 'another source is built afresh');
like(build(PG_SOURCE => "$top/trées here/postgresql-18.1"),
	qr/^OK.*Configuring/s, 'PG_SOURCE can be a tree');
is(slurp_file("$top/trées here/postgresql-18.1/greeting"),
	"stock\n", 'that tree is not patched');
is(build(), "OK\n", 'the source is kept once PG_SOURCE is unset');

for my $case (
	[ PG_SOURCE => "$top/trées here/postgresql-17.5", 'not PostgreSQL 18' ],
	[ PG_SOURCE => "$top/www", "is not PostgreSQL's source" ],
	[ PG_SOURCE => "$top/nothing", 'does not exist' ],
	[ PG_MAJOR => '9', 'is not supported' ],
	[ NVWAL_CACHE => "$top/a b", 'cannot work in' ],
	[ NVWAL_CACHE => "$tarball/below", 'cannot be written' ])
{
	my ($variable, $value, $cause) = @$case;
	like(
		build($variable => $value),
		qr/^FAILED.*\Q$cause\E.*hint:.*$variable/s,
		"bad $variable: $cause");
}

note 'the features of a server for real use';
write_file("$top/like me/bin/pg_config", <<'END');
#!/bin/sh
case $1 in
--version) echo 'PostgreSQL 18.1 (Debian)' ;;
--configure) echo "'--with-perl' '--without-ldap' '--bindir=/usr/x' '--with-extra-version= (x)' 'CFLAGS=-g -O3'" ;;
--*) echo "${0%/*}/../${1#--}" ;;
esac
END
like(
	script(['features.sh']),
	qr/^OK.*^--with-icu$ .*^--with-ldap$/msx,
	'it has features by default');
my $features = script(
	['features.sh'],
	PG_LIKE => "$top/like me",
	PG_CONFIGURE => "--without-icu 'PERL=/a b/\$(x)'");
is( join('|',
		grep { /perl|ldap|icu|dir|version|CFLAGS/i } split /\n/, $features),
	'--with-perl|--without-icu|--without-ldap|CFLAGS=-g -O3|PERL=/a b/$(x)',
	'PG_LIKE and PG_CONFIGURE win, and stay text');
like(script(['features.sh'], @$_), qr/^FAILED.*hint:/s, "@$_ is refused")
  for [ PG_CONFIGURE => '--prefix=/x' ], [ PG_CONFIGURE => "'open" ],
  [ PG_LIKE => "$top/www" ],
  [ PG_LIKE => "$top/like me", PG_MAJOR => 15 ];
like(
	script([ 'in-server.sh', 'postgres' ]),
	qr/^OK.*WARNING: this is PostgreSQL 18\.1, .* know of 18\.3.*PG_RELEASE=18\.3/s,
	'a later release in the package lists gives a warning');

write_file("$top/like me/$_", 'theirs')
  for
  qw(pkglibdir/vector.so pkglibdir/llvmjit.so pkglibdir/both.so sharedir/extension/vector.control);
write_file("$top/ours/pkglibdir/both.so", 'ours');
write_file("$top/ours/bin/pg_config",
	slurp_file("$top/like me/bin/pg_config"));
make_path("$top/ours/sharedir");
script(
	[
		'link-extensions.sh', "$top/like me/bin/pg_config",
		"$top/ours/bin/pg_config"
	]);
is( join(' ',
		map { s{.*/}{}r . '=' . slurp_file($_) }
		  glob "$top/ours/pkglibdir/* $top/ours/sharedir/*/*"),
	'both.so=ours vector.so=theirs vector.control=theirs',
	'their extensions are linked, but not their JIT or over ours');

note 'a new minor release';
my $newer = "$top/www/v18.4/postgresql-18.4.tar.bz2";
my $newer_sha = toy_release('18.4', $newer);
like(
	script(
		['check-patch.sh'],
		PG_RELEASE => '18.4',
		SERVED => '18.2',
		FILE => $other),
	qr/^FAILED.*could not get PostgreSQL 18\.4/s,
	'it is not taken without a checksum, and no other stands in');
write_file("$newer.sha256", "$newer_sha  postgresql-18.4.tar.bz2\n");
like(
	script(['check-patch.sh'], PG_RELEASE => '18.4'),
	qr/^OK.*applies to PostgreSQL 18\.4.*$newer_sha/s,
	'the patch is checked against it');
like(
	build(PG_RELEASE => '18.4'),
	qr/^OK.*Unpacking postgresql-18\.4/s,
	'and it can be built');
like(
	script(['check-patch.sh'], PG_RELEASE => '18.x'),
	qr/^FAILED.*hint:.*PG_RELEASE/s,
	'a bad PG_RELEASE');
write_file("$checkout/patches/1-toy.patch", <<'PATCH');
--- a/greeting
+++ b/greeting
@@ -1 +1 @@ Greet(void)
-absent
+broken
--- a/gone.c
+++ b/gone.c
@@ -1 +1 @@
-old
+new
PATCH
like(
	script(['check-patch.sh'], PG_SOURCE => $other),
	qr/^FAILED.*^greeting:1: hunk #1 of 1-toy.patch does not fit, near Greet\(\)\ngone.c: there is no such file\n.*version 18\.2/ms,
	'each place that no longer fits is named');

my $secure = "$top/postgresql-18.10.tar.bz2";
my $secure_sha = toy_release('18.10', $secure);
my %in_security = (SECURITY => '18.10', FILE => $secure);
set_patch('stock', 'patched');
like(
	script(['check-patch.sh'], PG_RELEASE => '18.10', %in_security),
	qr/^OK.*applies to PostgreSQL 18\.10.*$secure_sha/s,
	'a release that only the security suite has is found');

note 'a hunk must fit exactly, and in one place';
my $twice = "$top/twice/postgresql-18.1";
write_file("$twice/configure", "PACKAGE_VERSION='18.1'\n");
write_file("$twice/f.c", join '', map { "$_\n" } qw(a b c d x b c y));

sub try_hunk
{
	my ($file, @lines) = @_;
	my $length = grep { /^ / } @lines;
	write_file(
		"$checkout/patches/$file", join '',
		"--- a/f.c\n+++ b/f.c\n",
		"@@ -2,$length +2,${\ scalar @lines} @@\n",
		map { "$_\n" } @lines);
	my $result = script(['check-patch.sh'], PG_SOURCE => $twice);
	unlink "$checkout/patches/$file";
	return $result;
}
write_file("$twice/greeting", "stock\n");
for my $file ('2-toy.patch', '18/1-toy.patch', 'fixes/18-toy.patch')
{
	like(
		try_hunk($file, ' b', '+new', ' c'),
		qr/^FAILED.*^f\.c:2: hunk #1 of \Q$file\E fits here, and also at line 6$/ms,
		"$file: two places are refused, though one is at the hunk's line");
}
like(try_hunk('2-toy.patch', ' x', ' b', '+new', ' c', ' y'),
	qr/^OK/, 'one place is taken, though it is at another line');
like(
	try_hunk('2-toy.patch', ' a', ' b', '+new', ' c', ' z'),
	qr/^FAILED.*hunk #1 of 2-toy.patch does not fit/s,
	'a hunk that nearly fits is refused');

note 'the newest release';
write_file("$checkout/scripts/stage.sh", <<'END');
#!/bin/sh
"${0%/*}/postgres.sh" optimised && cat "$NVWAL_CACHE/18/optimised/install/bin/postgres"
END
new_cache();
my @newest = (['check-newest.sh'], PG_MAJOR => '');
my $result = script(@newest);
like(
	$result,
	qr/^OK.*could not get the list of releases.*18\.3 is listed, but not served.*18\.2 is listed.*18\.1 is the newest/s,
	'it goes down the list to one that is served');
unlike($result, qr/Building/, 'the pinned release is not built');
like(
	script(@newest, %in_security),
	qr/^OK.*^patched\nPostgreSQL 18\.10 is newer than 18\.1.*$secure_sha/ms,
	'a newer one in the security suite is patched and built');
write_file(
	"$top/www/index.html",
	join '',
	map { qq(<a href="v$_/">v$_/</a>\n) }
	  qw(17.9 18.1 18.4 18.5 18beta1 19.0));
like(
	script(@newest),
	qr/^OK.*18\.5 is listed, but not served.*^patched\nPostgreSQL 18\.4 is newer/ms,
	'and so is one on the download site');
ok(!-e $ENV{NVWAL_CACHE}, 'the cache is left alone');
like(
	script(@newest, PG_DOWNLOAD_URL => "$url/missing"),
	qr/^FAILED.*nobody serves PostgreSQL 18\.1/s,
	'with nothing to try, it fails');
like(script(@newest, PG_DOWNLOAD_URL => "$url/damaged"),
	qr/^FAILED.*SHA-256/s, 'as it does on a damaged download');
write_file("$checkout/patches/2-toy.patch",
	"--- a/Makefile\n+++ b/Makefile\n@@ -2 +2 @@\n-all:\n+all: absent\n");
like(
	script(@newest),
	qr/^FAILED.*could not build PostgreSQL/s,
	'or if the release does not build');
set_patch('absent', 'broken');
write_file("$checkout/scripts/releases.txt",
	"18 18.1 $sha sid\n17 17.5 0 sid\n");
like(
	script(@newest),
	qr/^FAILED.*do not apply to version 18\.4.*17\.9 is listed.*failed for PostgreSQL 18 17$/ms,
	'or if a patch does not fit, and it goes on to the next major');

note 'the choice of a major';
my @choose = ([ 'any-major.sh', 'printenv', 'PG_MAJOR' ], PG_MAJOR => '');
new_cache();
like(
	script(@choose, PG_DOWNLOAD_URL => "$url/missing"),
	qr/^OK.*cannot be had, so this uses 15.*^15$/ms,
	'without the source of 18 it is 15');
is(script(@choose, PG_DOWNLOAD_URL => "$url/missing", PG_MAJOR => 18),
	"OK\n18\n", 'unless 18 was asked for');
like(script(@choose, PG_DOWNLOAD_URL => "$url/damaged"),
	qr/^FAILED.*SHA-256/s, 'a bad checksum is no reason');
is(script(@choose, PG_SOURCE => "$top/postgresql-15.1.tar.bz2"),
	"OK\n15\n", 'PG_SOURCE tells the major');
like(script(@choose), qr/^OK.*^18$/ms, 'otherwise it is 18');

done_testing();
