from stream.worker.marks import IdleMarks

T = 1_000_000


def marks_of(*partitions):
    marks = IdleMarks()
    marks.assign(set(partitions))
    return marks


def test_a_partition_that_is_behind_gets_the_time_of_the_watermark_that_it_reaches():
    marks = marks_of(0, 1)
    assert marks.probe(T, {0: 5, 1: 9}, {0: 5, 1: 3}) == {0: T}
    assert marks.probe(T + 200, {0: 5, 1: 20}, {0: 5, 1: 8}) == {}
    assert marks.probe(T + 400, {0: 5, 1: 30}, {0: 5, 1: 9}) == {1: T}


def test_a_partition_whose_watermark_moves_gets_no_mark_but_one_of_garbage_does():
    marks = marks_of(0, 1)
    marks.wrote(0, watermark=7, now_ms=T)
    marks.wrote(1, watermark=-(2**62), now_ms=T)
    assert marks.probe(T, {0: 1, 1: 1}, {0: 1, 1: 1}) == {1: T}


def test_marks_follow_another_scorers_event_and_then_slow_to_a_heartbeat():
    marks, sent, now = marks_of(0), [], T
    while now < T + 20_000:
        sent += marks.probe(now, {0: 0, 1: int(now > T + 9000)}, {0: 0}).values()
        now += marks.wait_ms(now)
    assert [time - T for time in sent] == [0, 1200, 2000, 7200, 10_400, 11_200, 16_400]


def test_a_partition_stalls_after_45_seconds_short_of_its_watermark():
    marks = marks_of(0)
    marks.probe(T, {0: 5}, {0: 4})
    assert (marks.stalled(T + 45_000), marks.stalled(T + 45_001)) == ([], [0])


def test_a_long_wait_between_probes_counts_as_an_outage():
    marks = marks_of()
    for now, resumed in [(T, True), (T + 1000, False), (T + 9000, True)]:
        marks.resumed = False
        marks.probe(now, {}, {})
        assert marks.resumed == resumed


def test_held_blocks_go_out_within_an_interval_or_in_a_backlog_within_a_second():
    marks = marks_of(0)
    for now in range(T, T + 10_001, 1000):
        marks.probe(now, {0: 0}, {0: 0})
    assert (marks.wait_ms(now), marks.wait_ms(now, holding=True)) == (1000, 400)
    assert [marks.due_after_fetch(now + ms, behind=False) for ms in (100, 350)] == [False, True]
    assert [marks.due_after_fetch(now + ms, behind=True) for ms in (350, 1000)] == [False, True]


def test_the_interval_is_long_only_while_no_partition_of_any_scorer_is_waited_for():
    marks, intervals = marks_of(0), []
    for turn, (watermark, other_end) in enumerate([(1, 0), (2, 9), (3, 18), (4, 19), (5, 28), (5, 37)]):
        marks.wrote(0, watermark=watermark, now_ms=T + turn)
        marks.probe(T + turn, {0: 9 * turn, 1: other_end}, {0: 9 * turn})
        intervals.append(marks.interval_ms)
    assert intervals == [350, 700, 700, 350, 700, 350]


def test_marks_go_in_the_earliest_partition_but_now_and_then_in_their_own():
    marks, partitions = marks_of(0, 1, 2, 3), dict.fromkeys(range(4), 0)

    def grouped(time_ms, **earlier):
        marks.probe(time_ms, partitions, partitions)
        return marks.grouped(
            dict.fromkeys(partitions, time_ms) | {int(n[1]): ms for n, ms in earlier.items()}
        )

    assert grouped(T) == {0: [], 1: [], 2: [], 3: []}
    for partition, watermark in enumerate([9, 7, 8, 9]):
        marks.wrote(partition, watermark=watermark, now_ms=T)
    assert grouped(T + 1000) == {1: [2, 0, 3]}
    assert grouped(T + 2000, _3=T + 1500) == {1: [2, 0], 3: []}
    assert grouped(T + 5000) == {1: [2, 0, 3]}
    assert grouped(T + 20_000) == {0: [], 1: [3], 2: []}


def test_a_partition_that_the_group_took_away_during_the_probe_gets_no_mark():
    assert marks_of(0, 1).probe(T, {0: 5, 1: 9, 2: 0}, {0: 5, 2: 0}) == {0: T}
