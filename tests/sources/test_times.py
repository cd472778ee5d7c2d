from pathlib import Path

import pytest

from tests.replay.samples import NORMAL, configure, printed, run
from tests.sources.layouts import table


def timed(times):
    Path("day.csv").write_text(table(timestamp=times, logits=NORMAL[: len(times)]))
    return "day.csv"


@pytest.mark.parametrize(
    ("first", "last"),
    [("02/01/2026", "13/01/2026"), ("01/02/2026", "01/13/2026"), ("2 Jan 2026", "13 Jan 2026")],
)
def test_one_date_settles_the_order_of_day_and_month_for_all(first, last):
    file = timed([first, first, last, last])
    assert "2026-01-02 00:00:00 to 2026-01-13" in run("replay", file, code=1).stdout
    configure({"fields": {"time": "timestamp"}})
    assert "2026-01-02 00:00:00 to 2026-01-13" in run("replay", file, code=1).stdout


def test_an_ambiguous_date_stops_only_what_needs_times():
    file = timed(["01/02/2026"] * 200)
    assert "line 2: timestamp: '01/02/2026' could be day-first" in run("replay", file, code=1).stderr
    assert "2026-02-01" in run("replay", file, "--date-order", "dmy", code=1).stdout
    assert len(printed("score", file)) == printed("calibrate", file, "--json")[0]["normal"] == 200


@pytest.mark.parametrize("value", ["week 3", 46023.5])
def test_a_column_that_holds_no_times_is_left_out_with_the_reason(value):
    said = run("score", timed([value] * 5)).stderr
    assert f"'timestamp' is not taken as the time: {value!r} is " in said
    assert "times from" not in said


def test_times_that_are_dropped_are_counted_with_the_reason():
    said = run("replay", timed(["2026-01-01", "soon", "", "2026-01-02"]), code=1).stderr
    assert "no usable timestamp in 2 rows, such as line 3: 'soon'" in said
    assert (
        "5 minutes ahead of this clock"
        in run("score", timed(["2026-01-01", "2026-01-02", "2999-12-31"])).stderr
    )


def test_a_file_that_lies_wholly_in_the_future_keeps_its_times():
    assert (
        "2999-01-01 00:00:00 to 2999-01-02"
        in run("replay", timed(["2999-01-01", "2999-01-02"]), code=1).stdout
    )
