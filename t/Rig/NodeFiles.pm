# The methods of Rig::Node that look into its files.
package Rig::NodeFiles;

use strict;
use warnings FATAL => 'all';

use Carp       qw(croak);
use List::Util qw(max);
use NvwalTest  qw(lsn_number run_program);
use PostgreSQL::Test::Utils;

my $SEGMENT_SIZE = 2 << 20;

sub segment_size { return $SEGMENT_SIZE }

# The ancestors of a timeline, each with the position at which it was left.
sub history
{
	my ($self, $timeline) = @_;
	return if $timeline == 1;
	my $path = sprintf '%s/pg_wal/%08X.history', $self->data_dir, $timeline;
	return map { /^(\d+)\t(\S+)/ ? ($1, lsn_number($2)) : () } split /\n/,
	  slurp_file($path);
}

sub segment_name
{
	my ($timeline, $lsn) = @_;
	return sprintf '%08X%08X%08X', $timeline, $lsn >> 32,
	  ($lsn & 0xFFFFFFFF) / $SEGMENT_SIZE;
}

# The names of the segments that recovery would read, up to this one.
sub segments_up_to
{
	my ($self, $name) = @_;
	my ($timeline, $high, $low) = map { hex } unpack '(A8)3', $name;
	my %left_at = $self->history($timeline);
	my @timelines = (sort({ $a <=> $b } keys %left_at), $timeline);
	my @names;
	for my $number (1 .. ($high << 32) / $SEGMENT_SIZE + $low)
	{
		my $start = $number * $SEGMENT_SIZE;
		shift @timelines
		  while @timelines > 1
		  && $left_at{ $timelines[0] } < $start + $SEGMENT_SIZE;
		push @names, segment_name($timelines[0], $start);
	}
	return @names;
}

# The latest WAL position that this stopped node's control file or a page of its
# database names, as a number.
sub newest_lsn_in_files
{
	my ($self) = @_;
	my (undef, $control) = run_program('pg_controldata', $self->data_dir);
	my @positions =
	  map { lsn_number($_) }
	  $control =~
	  /^(?:Latest checkpoint|Minimum recovery ending) location: +(\S+)/mg;
	croak "no positions in:\n$control" if @positions != 2;
	for my $path (glob $self->data_dir . '/base/5/[0-9]*')
	{
		for my $page (unpack '(a8192)*', slurp_file($path))
		{
			my ($high, $low) = unpack 'L L', $page;
			push @positions, $high << 32 | $low;
		}
	}
	return max @positions;
}

# One text for all the rows of the tables that a Rig::Cluster writes to.
sub digest
{
	my ($self) = @_;
	return $self->client->text(
		join '',
		map {
			"SELECT count(*), md5(string_agg(md5(r::text), '' ORDER BY md5(r::text))) FROM $_ r;"
		} qw(t head entry));
}

1;
