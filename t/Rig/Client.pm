# Just enough of the wire protocol to keep several queries in flight from one
# process, and to know exactly which of them the server has answered.
package Rig::Client;

use strict;
use warnings FATAL => 'all';

use Carp qw(croak);
use IO::Select;
use NvwalTest::Util qw(eventually);

my $PROTOCOL_VERSION = 3 << 16;

sub new
{
	my ($class, $node, @parameters) = @_;
	my $self = bless { socket => $node->raw_connect, input => '' }, $class;
	my $options = join "\0",
	  user => $ENV{USER},
	  database => 'postgres',
	  @parameters, "\0";
	$self->_send(
		pack 'N N a*',
		8 + length $options,
		$PROTOCOL_VERSION, $options);
	my $reply = $self->await;
	croak "could not connect: $reply->{error}" if $reply->{error};
	return $self;
}

# A write to a dead server shows up as the end of its replies.
sub _send
{
	my ($self, $message) = @_;
	$self->{reply} = { rows => [] };
	print { $self->{socket} } $message;
	return;
}

sub submit
{
	my ($self, $sql) = @_;
	$self->_send(pack 'a N Z*', 'Q', 5 + length $sql, $sql);
	return;
}

sub _parse_row
{
	my ($body) = @_;
	my @values;
	for (my $at = 2; $at < length $body;)
	{
		my $length = unpack 'l>', substr $body, $at, 4;
		$length = 0 if $length < 0;
		push @values, substr $body, $at + 4, $length;
		$at += 4 + $length;
	}
	return \@values;
}

# Read once.  Returns the reply, {rows, error, notice}, if that has completed it.
sub receive
{
	my ($self) = @_;
	my $reply = $self->{reply};
	if (!sysread $self->{socket},
		$self->{input}, 65536, length $self->{input})
	{
		$reply->{error} //= 'the connection was closed';
		return $reply;
	}
	while (length $self->{input} >= 5)
	{
		my ($type, $length) = unpack 'a N', $self->{input};
		last if length $self->{input} <= $length;
		my $body = substr substr($self->{input}, 0, 1 + $length, ''), 5;
		return $reply if $type eq 'Z';
		push @{ $reply->{rows} }, _parse_row($body) if $type eq 'D';
		($reply->{error}) = $body =~ /\0M([^\0]*)/ if $type eq 'E';
		($reply->{notice}) = $body =~ /\0M([^\0]*)/ if $type eq 'N';
	}
	return;
}

# Those of these clients that have something to receive, if any has within this time.
sub readable_within
{
	my ($seconds, @clients) = @_;
	my $select = IO::Select->new(map { [ $_->{socket}, $_ ] } @clients);
	return map { $_->[1] } $select->can_read($seconds);
}

# Wait until some of these clients have something to receive, and return them.
sub readable
{
	my (@clients) = @_;
	my @ready;

	# Each try blocks, so there is no need to sleep.
	eventually(
		'the server to answer',
		sub { @ready = readable_within(1, @clients) },
		between => sub { });
	return @ready;
}

sub await
{
	my ($self) = @_;
	my $reply;
	$reply = (readable($self))[0]->receive until $reply;
	return $reply;
}

# Run a query that has to succeed, and return its rows.
sub rows
{
	my ($self, $sql) = @_;
	$self->submit($sql);
	my $reply = $self->await;
	croak "$sql: $reply->{error}" if $reply->{error};
	return @{ $reply->{rows} };
}

# The same, as the text that safe_psql() would return.
sub text
{
	my ($self, $sql) = @_;
	return join "\n", map { join '|', @$_ } $self->rows($sql);
}

sub DESTROY
{
	my ($self) = @_;
	print { $self->{socket} } pack 'a N', 'X', 4 if $self->{socket};
	return;
}

1;
