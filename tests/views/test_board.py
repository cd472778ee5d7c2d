import random
from typing import get_args

import msgspec
import pytest

from stream.views.board import KEEP_RESOLVED, Board
from stream.views.status import Trouble, status_of
from tests.views.samples import MINUTE, START, alert, config, segments, window

LATER = START + 13 * MINUTE


def recent(windows=(), alerts=(), *, published_ms=START, keep=10):
    board = Board(config(), keep=keep)
    for offset, each in windows.items() if isinstance(windows, dict) else enumerate(windows):
        board.add_window(msgspec.json.encode(each), offset, published_ms)
    for each in alerts:
        board.add_alert(each.model_dump_json().encode())
    return board.monitors["classifier"]


@pytest.mark.parametrize(
    ("monitor", "minutes_later", "label"),
    [
        (recent([window(0)]), 0, "normal"),
        (recent([window(0, warm_up=0.999)]), 0, "warming up 99%"),
        (recent(), 0, "no data"),
        (recent([window(0)]), 3, "stale"),
        (recent([window(0)], published_ms=START + 60 * MINUTE), 60, "behind"),
        (
            recent([window(0, end_ms=START + 60 * MINUTE, last_event_ms=START)], published_ms=LATER),
            13,
            "behind",
        ),
        (
            recent([window(0, end_ms=START + 60 * MINUTE, last_event_ms=LATER)], published_ms=LATER),
            13,
            "normal",
        ),
        (recent([window(0)], published_ms=LATER), 0, "unknown"),
        (recent([window(0)], [alert(-50_000)]), 0, "firing"),
        (recent([], [alert(0)]), 0, "firing"),
        (recent([window(0)], [alert(0), alert(1, "resolved")]), 0, "normal"),
        (recent([window(0)], [alert(0), alert(1, "resolved"), alert(0)]), 0, "normal"),
        (recent([window(0)], [alert(0, deployment="staging"), alert(0, monitor="removed")]), 0, "normal"),
    ],
)
def test_state(monitor, minutes_later, label):
    assert status_of(monitor, now_ms=START + minutes_later * MINUTE).label == label


@pytest.mark.parametrize(
    ("monitor", "troubles"),
    [
        (recent([window(0)]), []),
        (recent(), ["not-normal"]),
        (recent([window(0)], [alert(0)]), ["firing", "not-normal"]),
        (recent([], [alert(0, severity="critical"), alert(0, incident="two")]), [*get_args(Trouble)]),
    ],
)
def test_the_trouble_that_a_gate_can_fail_on(monitor, troubles):
    assert list(filter(status_of(monitor, now_ms=START).shows, get_args(Trouble))) == troubles


def test_a_board_that_is_out_of_date_is_never_normal():
    assert status_of(recent([window(0)]), now_ms=START, current=False).state == "unknown"


def test_flags_from_before_a_rebaseline_are_not_a_monitors_present_rate():
    def rate(*windows):
        alerts = [alert(0), alert(1.5, "resolved", resolution="rebaselined", events_seen=1500)]
        return status_of(recent(windows, alerts), now_ms=START).flag_rate

    assert [rate(window(1, flags=660)), rate(window(1, flags=660), window(2))] == [None, 0.05]


def test_a_repeated_alert_counts_once():
    firing, escalated = alert(0), alert(1, "escalated", severity="critical")
    [incident] = recent([], [firing, escalated, firing]).incidents.ranked()
    assert (incident.alerts, incident.cause) == ([firing, escalated], escalated)


def test_an_old_open_incident_outlasts_any_number_of_resolved_ones():
    others = [
        alert(n, state, incident=str(n)) for n in range(KEEP_RESOLVED + 9) for state in ("firing", "resolved")
    ]
    incidents = recent([], [alert(0), *others]).incidents
    assert [incident.cause for incident in incidents.open()] == [alert(0)]
    assert (len(incidents.by_id), incidents.total) == (KEEP_RESOLVED + 1, KEEP_RESOLVED + 10)


@pytest.mark.parametrize("seed", range(5))
def test_the_last_record_of_the_last_windows_is_kept_in_any_order(seed):
    records = list(enumerate(window(minute, count=count) for minute in range(30) for count in (60, 70, 80)))
    random.Random(seed).shuffle(records)
    points = recent(dict(records), keep=4).last(100)
    assert [(p.start, p.count("events")) for p in points] == [(START + m * MINUTE, 80) for m in range(26, 30)]


def test_other_peoples_records_are_passed_over():
    board = Board(config(), keep=1)
    for value in b"\xff\x00", b"[]", b'{"monitor": "classifier"}':
        board.add_alert(value)
        board.add_window(value, 0, START)
    assert status_of(board.monitors["classifier"], now_ms=START).state == "no_data"


def test_segments_rank_by_incident_and_then_by_flag_rate():
    windows = [
        window(0, segments=segments({"en": 5, "fr": 30, "de": 6})),
        window(1, segments=segments({"de": 8, "en": 5})),
        window(2, segments=segments({"is": 1}, count=2)),
    ]
    rows = recent(windows, [alert(1, segment={"locale": "de"})]).panel(10).segments
    assert [(row.name, row.figures.events, row.figures.flag_rate) for row in rows] == [
        ("locale=de", 200, 0.07),
        ("locale=fr", 100, 0.3),
        ("locale=en", 200, 0.05),
        ("locale=is", 2, 0.5),
    ]
