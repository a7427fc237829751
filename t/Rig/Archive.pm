# A WAL archive and a base backup that no power cut affects, and restores of them.
package Rig::Archive;

use strict;
use warnings FATAL => 'all';

use Rig::Node;

use Carp       qw(croak);
use File::Path qw(remove_tree);
use NvwalTest  qw(eventually);
use PostgreSQL::Test::Utils;
use Rig::Cycles   qw(tally);
use Rig::Snapshot qw(copy_rings);
use Test::More;

sub new
{
	my ($class) = @_;
	my $path = Rig::Disk::directory();
	my $self = bless { path => $path, wal => "$path/wal" }, $class;
	mkdir $self->{wal} or die "mkdir: $!";

	# The first copy of a file stays, and any that differs from it is noted.
	append_to_file("$path/conflicts", '');
	append_to_file("$path/store", <<"SH");
cp "\$1" "$path/new.\$\$" || exit 1
ln "$path/new.\$\$" "$path/wal/\$2" 2>/dev/null ||
	cmp -s "$path/new.\$\$" "$path/wal/\$2" || echo "\$2" >>"$path/conflicts"
exec rm "$path/new.\$\$"
SH

	my $restored = $self->{restored} = Rig::Node->new('restored');
	$restored->configure;
	$restored->use_disk(Rig::Disk->in_memory('tmpfs'));
	$restored->set(
		restore_command => $self->restore_command,
		wal_level => 'logical',
		hot_standby => 'off');
	return $self;
}

sub archive_command { return 'sh ' . shift->{path} . '/store %p %f' }

sub restore_command
{
	my ($self, $wal) = @_;
	$wal //= $self->{wal};
	return "test -e $wal/%f && cp $wal/%f %p";
}

# Replace the base backup, and expire the segments from before the last one.
sub take_backup
{
	my ($self, $primary) = @_;
	my $backup = "$self->{path}/base";
	my $expired = $self->{first} // '';
	unlink map { "$self->{wal}/$_" }
	  grep { /^\w{8}(\w{16})/ && $1 lt $expired } slurp_dir($self->{wal});
	remove_tree($backup);
	system_or_bail(
		qw(pg_basebackup --no-sync --no-manifest --checkpoint=fast --wal-method=fetch),
		'--dbname' => $primary->connstr,
		'--pgdata' => $backup);
	($self->{first}) =
	  slurp_file("$backup/backup_label") =~ /\(file \w{8}(\w{16})\)/;
	append_to_file("$backup/recovery.signal", '');
	return;
}

# PostgreSQL leaves out what a primary had not archived when it failed over, and
# is late with a file whose ".ready" went with the power.  An operator copies those.
sub _fill_gaps
{
	my ($self, $primary, @names) = @_;
	my $wal = $primary->data_dir . '/pg_wal';
	for my $name (@names)
	{
		next
		  if -e "$wal/archive_status/$name.ready" || -e "$self->{wal}/$name";
		system_or_bail('sh', "$self->{path}/store", "$wal/$name", $name);
		tally('files archived by the operator', 1);
	}
	return;
}

# Archive all WAL of the primary.  With "$was_cut", the power went while it was
# taking a new timeline.
sub complete
{
	my ($self, $primary, $was_cut) = @_;
	my $last =
	  $primary->client->text('SELECT pg_walfile_name(pg_switch_wal())');
	my $timeline = hex substr $last, 0, 8;
	my @segments = grep { substr($_, 8) ge $self->{first} }
	  $primary->segments_up_to($last);
	my @histories = map { sprintf '%08X.history', $_ } 2 .. $timeline;
	$self->_fill_gaps($primary, @segments, $was_cut ? @histories : ());
	eventually("$_ in the archive", sub { -e "$self->{wal}/$_" })
	  for @histories, @segments;

	# Nodes differ in what follows a fork in its segment.
	my %left_at = $primary->history($timeline);
	my %forks =
	  map { Rig::NodeFiles::segment_name($_, $left_at{$_}) => 1 }
	  keys %left_at;
	is_deeply(
		[
			grep { !$forks{$_} } split ' ',
			slurp_file("$self->{path}/conflicts")
		],
		[],
		'no name was archived with two contents');
	return;
}

# A node for any copy.  It has no standby, and archives nothing.
sub spare_node { return shift->{restored} }

# Returns a node that is restoring all that is in the archive.  As in PostgreSQL's manual, it
# also gets the WAL that is left of a crashed primary, if there is one.
sub begin_restore
{
	my ($self, $crashed, %settings) = @_;
	my $restored = $self->{restored};
	remove_tree($restored->data_dir);
	$restored->lose_ring;
	system_or_bail('cp', '-a', "$self->{path}/base", $restored->data_dir);
	if ($crashed)
	{
		system_or_bail(
			'cp', '-a',
			glob($crashed->data_dir . '/pg_wal/0*'),
			$restored->data_dir . '/pg_wal');
		copy_rings($crashed, $restored);
	}
	local $restored->{settings} = { %{ $restored->{settings} }, %settings };
	$restored->launch;
	return $restored;
}

# Returns a node that has restored a crashed primary, and has archived all its WAL.  That goes
# to a copy of the archive, because the primary will go on too.
sub restore_and_archive
{
	my ($self, $crashed) = @_;
	my ($restored, $copy) = ($self->{restored}, "$self->{path}/copy");
	remove_tree($copy);
	system_or_bail('cp', '-al', $self->{wal}, $copy);
	$self->begin_restore(
		$crashed,
		archive_mode => 'on',
		archive_command => "test -e $copy/%f || cp %p $copy/%f",
		restore_command => $self->restore_command($copy))->await_ready
	  or croak "the restore has stopped:\n" . $restored->new_log;
	my $last =
	  $restored->client->text('SELECT pg_walfile_name(pg_switch_wal())');
	$restored->until_true(
		"last_archived_wal >= '$last' AND NOT EXISTS (SELECT FROM pg_ls_archive_statusdir() WHERE name ~ 'ready') FROM pg_stat_archiver"
	);
	return $restored;
}

# Returns a node that is restoring from that copy alone.
sub restore_again
{
	my ($self) = @_;
	return $self->begin_restore(undef,
		restore_command => $self->restore_command("$self->{path}/copy"));
}

1;
