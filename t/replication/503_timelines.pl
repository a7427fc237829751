# Promotion, cascading and timeline switches, with a ring on every node.
# Needs the hook, for a standby's ring.
use strict;
use warnings FATAL => 'all';

use NvwalTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $timeline = 'SELECT received_tli FROM pg_stat_wal_receiver';

my $first = NvwalTest->create('first', conf => 'wal_keep_size = 64MB');
my $second = $first->standby('second');
$second->expect_standby_ring($first);
my $third = $second->standby('third', mode => 'staged');
$third->expect_standby_ring($first);
$first->wait_for_standbys('second');

note 'cascading';
$_->pause_drain for $second, $third;
my @notes = $first->commit_in_ring;
$third->catch_up($first);
is($third->count_of($notes[0]), 10, 'commits cascade');
cmp_ok($_->status('undrained_bytes'),
	'>', 0, 'although ' . $_->name . ' has them only in its ring')
  for $second, $third;

note 'promotion in mode mapped, with the stream still running';
my $nonce = $second->status('nonce');
$second->promote;
$first->crash;
is($second->count_of($notes[0]), 10, 'promotion keeps undrained commits');
$second->resume_drain;
$second->expect_ring;
is($second->status('nonce'), $nonce, 'and the ring');

note 'a crash of a standby just after it followed a timeline switch';
$third->expect_standby_ring($second);
is($third->sql($timeline), 2, 'the cascaded standby follows');
$second->wait_for_standbys('third');

# The checkpoint that follows a promotion would drain the ring.
$second->sql('CHECKPOINT');
push @notes, $second->commit_in_ring;
$third->crash_losing_undrained;
ok(!$third->pg_wal_has($notes[1]), 'only its ring has the commits');

note 'a crash of the new primary';
$second->crash;
$third->start;
$third->until_true(
	'pg_last_wal_replay_lsn() >= recovered_to_lsn FROM nvwal_status');
is($third->count_of($notes[1]), 10, 'the standby restores the new timeline');
$second->start;
is($second->count_of($notes[1]), 10, 'and so does the promoted node');
$second->expect_ring;

note 'promotion in mode staged, straight after a crash';
$third->expect_standby_ring($second);
my $fourth = $second->standby('fourth', mode => 'mapped');
$fourth->expect_standby_ring($second);
$fourth->stop;
$third->pause_drain;
push @notes, $second->commit_in_ring;
$third->crash_losing_undrained;
$second->crash;
$third->start;
$third->promote;
$third->sql('CHECKPOINT');
$third->expect_ring;
push @notes, ($third->crash_with_commits)[0];
$third->start;
is($third->count_of($_), 10, "the last primary has commits $_") for @notes;

note 'a sibling changes its source';
$fourth->enable_streaming($third);
$fourth->start;
$fourth->expect_standby_ring($third);
is($fourth->sql($timeline), 3, 'it follows the third timeline');
is($fourth->count_of($_), 10, "and has commits $_") for @notes;

# Without standby.signal, core stays on the timeline that pg_control names.
note 'a standby discards its ring, on a timeline that pg_control lacks';
my $old = NvwalTest->create('old');
my $heir = $old->standby('heir');
my $leaf = $heir->standby('leaf');
$old->stop;
$heir->promote;
$heir->sql("INSERT INTO t (note) VALUES ('second timeline')");
$leaf->expect_standby_ring($heir);
$leaf->drain;
$leaf->crash_losing_ring;
$heir->stop;
is($leaf->control("Min recovery ending loc's timeline"),
	1, 'it has written no page of that timeline');
$leaf->pg_nvwal('discard');
unlink $leaf->data_dir . '/standby.signal';
$leaf->start;
is($leaf->count_of('second timeline'), 1, 'yet it replays that');
$leaf->stop;

done_testing();
