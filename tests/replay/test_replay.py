import json
import re
from pathlib import Path

import numpy as np
import pytest

from monitors import detect, logit_gap
from stream.replay import references
from tests.replay.samples import BLURRED, INCIDENT, MATCHED, NORMAL, configure, jsonl, npy, printed, run


def facts(*arguments, **options):
    return dict(
        re.findall(r"^  (\w[\w ]*?)  +(.*)", run("replay", *arguments, **options).stdout, re.MULTILINE)
    )


def states(*arguments):
    return [(alert["kind"], alert["state"]) for alert in printed("replay", "--json", *arguments)]


def test_a_plain_file_needs_no_config_and_gives_the_librarys_alerts():
    alerts = printed("replay", npy("day", INCIDENT), "--json")
    scores = logit_gap(INCIDENT)
    expected = [(alert.state, alert.index + 5001) for alert in detect(scores[:5000], scores[5000:])]
    assert [(alert["state"], alert["events_seen"]) for alert in alerts] == expected
    assert [state for state, _ in expected] == ["firing", "resolved"]


def test_the_summary_says_what_the_reference_spanned_and_what_was_judged():
    summary = facts(jsonl("day", INCIDENT))
    assert summary.pop("judged").startswith("8,000 events, 1")
    assert re.match(r"\d+% of events turning into outliers, after about", summary.pop("smallest change"))
    assert summary == {
        "events": "13,000, 2026-01-01 00:00:00 to 03:36:39 UTC (3.6h)",
        "reference": "the first 5,000, 2026-01-01 00:00:00 to 01:23:19 UTC (83m)",
        "incidents": "1 drift (1 critical, none still open)",
    }


def test_a_pipe_gives_the_same_bytes_as_its_file_and_the_summary_stays_off_stdout():
    file = jsonl("day", INCIDENT)
    piped = run("replay", "-", "--json", input=Path(file).read_bytes())
    assert piped.stdout_bytes == run("replay", file, "--json").stdout_bytes != b""
    assert "8,000 events" in piped.stderr


@pytest.mark.parametrize("events", [1, 5000])
def test_a_history_that_all_goes_into_the_reference_fails_with_the_way_out(events):
    error = run("replay", npy("short", NORMAL[:events]), code=1).stderr
    assert f"all {events:,} events went into the reference" in error
    assert "reference.events" in error


@pytest.mark.parametrize(
    "span",
    [("2026-01-01T00:10:00Z", "2026-01-01T03:00"), ("601", "10801"), ("601", "2026-01-01T04:00+01:00")],
)
def test_from_is_inclusive_and_to_is_exclusive(span):
    summary = facts(jsonl("day", INCIDENT), "--from", span[0], "--to", span[1])
    assert summary["events"] == "10,200, 2026-01-01 00:10:00 to 02:59:59 UTC (2.8h)"


def rearranged(lines, how):
    if how == "kcat dump":
        records = [
            {
                "topic": "t",
                "partition": at % 3,
                "offset": at // 3,
                "ts": json.loads(line)["ts"],
                "payload": line,
            }
            for at, line in enumerate(lines)
        ]
        return map(json.dumps, sorted(records, key=lambda record: record["partition"]))
    return lines[::-1] if how == "newest first" else np.random.default_rng(0).permutation(lines)


@pytest.mark.parametrize("how", ["newest first", "shuffled", "kcat dump"])
def test_a_file_that_is_far_from_time_order_gives_what_a_sorted_one_does(how):
    day, span = jsonl("day", INCIDENT), ["--from", "2026-01-01T00:10", "--to", "2026-01-01T03:00"]
    Path("mixed.jsonl").write_text("\n".join(rearranged(Path(day).read_text().splitlines(), how)))
    assert run("replay", "mixed.jsonl").stdout == run("replay", day).stdout.replace(day, "mixed.jsonl")
    assert facts("mixed.jsonl", *span) == facts(day, *span)
    assert printed("score", "mixed.jsonl", *span) == printed("score", day, *span)
    assert printed("calibrate", "mixed.jsonl", *span, "--json")[0]["normal"] == 10_200


def test_disorder_that_starts_late_in_a_file_is_judged_at_the_watermark_and_reported():
    day = Path(jsonl("day", INCIDENT))
    day.write_text("\n".join([day.read_text()] * 2))
    result = run("replay", day)
    assert "26,000, 2026-01-01 00:00:00 to 03:36:39" in result.stdout
    assert "12,939 rows are over a minute older" in result.stderr


def test_a_report_on_a_file_gives_lines_and_names_the_monitor_once():
    configure({})
    run("replay", jsonl("day", INCIDENT), "--report", "day.html")
    page = Path("day.html").read_text()
    assert f"<td>line {logit_gap(INCIDENT).argmin() + 1}\n" in page
    assert re.search(r'"explanation">\s*(<\w+>)?Scores have been lower', page)
    assert not re.search("partition \\d|of topic", page)


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        ("--from 2026-01-01", 2, "has no times"),
        ("--from 9 --to 9", 2, "must start before it ends"),
        ("--from 20000", 1, "that span of day.npy holds no events"),
        ("--from yesterday", 2, "is not a time"),
        ("--reference nowhere.json", 2, "cannot open nowhere.json"),
        ("--reference ../nowhere.json", 2, "cannot open ../nowhere.json"),
        ("--reference 1..50", 1, "has 49 events, and a reference needs 100"),
        ("--reference live", 2, "needs a config"),
        ("--reference narrow.npy", 2, "made for K = 3"),
        ("--reference cosines.npy", 2, "gives alignment_likelihood"),
        ("--publish alerts", 2, "needs a config"),
        ("--config other.yaml", 2, "no config at other.yaml"),
        ("--report day.npy", 2, "exists and is not an HTML page"),
        ("--report none/page.html", 2, "there is no folder none"),
        ("--inject day.npy", 2, "needs both"),
        ("--inject day.npy --at 100", 2, "would go into the reference"),
        ("--inject day.npy --at 99999", 2, "past the last event"),
        ("--inject day.npy --at 1h", 2, "the events have none"),
        ("--inject narrow.npy --at 6000", 2, "has K = 3, and the history has K = 7"),
        ("--inject day.npy --at 6000 --share 20", 2, "not in the range"),
        ("--inject day.npy --at 6000 --share nan", 2, "not a number"),
    ],
)
def test_a_mistake_is_named(arguments, code, cause):
    npy("narrow", NORMAL[:600, :3]), npy("cosines", MATCHED)
    assert cause in run("replay", npy("day", NORMAL[:7000]), *arguments.split(), code=code).stderr


def test_with_several_monitors_one_must_be_chosen_to_read_a_file():
    configure({"name": "a"}, {"name": "b", "score": {"kind": "energy"}}, name="prod")
    file = jsonl("day", INCIDENT)
    assert "--monitor: a, b" in run("replay", file, code=2).stderr
    assert "it has a, b" in run("replay", file, "--monitor", "c", code=2).stderr
    alerts = printed("replay", file, "--monitor", "b", "--json")
    assert {(alert["deployment"], alert["monitor"]) for alert in alerts} == {("prod", "b")}


@pytest.mark.parametrize("reference", ["normal.npy", "reference.json", "..2026-01-01T01:30", "1..5401"])
def test_an_incident_at_the_start_is_not_learned_as_normal_given_a_reference(reference):
    run("calibrate", npy("normal", NORMAL[:5400]))
    day = jsonl("day", np.concatenate([NORMAL[:5400], BLURRED[:2000]])), "--from", "2026-01-01T01:30"
    assert states(*day, "--reference", reference)[0] == ("drift", "firing")
    assert facts(*day, "--reference", reference)["reference"].startswith("5,400 events from ")


def test_a_long_span_is_sampled_evenly(monkeypatch):
    monkeypatch.setattr(references, "MOST_EVENTS", 2000)
    file = npy("day", NORMAL[np.argsort(logit_gap(NORMAL))])
    summary = facts(file, "--reference", file)
    assert 1000 < int(summary["reference"].split()[0].replace(",", "")) <= 2000
    assert 3.5 < float(re.search(r"([\d.]+)% flagged", summary["judged"])[1]) < 6.5


def test_a_drill_reports_the_delay_of_the_alert_that_it_caused():
    drill = jsonl("day", NORMAL[:9000]), "--inject", npy("blurred", BLURRED), "--at", "2026-01-01T02:00"
    firing, *_ = printed("replay", "--json", *drill)
    summary = facts(*drill)
    assert summary["drill"].startswith(f"caught after {firing['events_seen'] - 7200} events (")
    assert int(summary["injected"].split()[0]) == pytest.approx(0.2 * 1800, rel=0.15)


@pytest.mark.parametrize(
    ("history", "at", "outcome"),
    [
        (NORMAL[:9000], 6001, "missed: no alert in the 3,000 events that followed"),
        (INCIDENT, 7500, "inconclusive: the history has an incident of its own there"),
        (INCIDENT, 6000, "inconclusive: the history has an incident of its own "),
    ],
)
def test_harmless_outliers_are_never_called_caught(history, at, outcome):
    drill = "--inject", npy("harmless", NORMAL[12000:]), "--at", at
    assert facts(npy("day", history), *drill)["drill"].startswith(outcome)


def test_the_report_holds_the_incident_and_the_drill_and_may_be_written_again():
    drill = "--inject", npy("blurred", BLURRED), "--at", 7000, "--report", "page.html"
    for verb in "Wrote", "Replaced":
        result = run("replay", jsonl("day", NORMAL[:9000]), *drill)
        assert f"{verb} page.html" in result.stderr
    page = Path("page.html").read_text(encoding="utf-8")
    assert "drill caught" in page
    assert "lower than normal" in page


def test_the_report_has_every_warning_of_the_terminal():
    outliers = BLURRED[:1000].copy()
    outliers[300:] = np.nan
    drill = "--inject", npy("blurred", outliers), "--at", 7000, "--report", "page.html"
    result = run("replay", npy("day", NORMAL[:9000]), *drill)
    page = Path("page.html").read_text(encoding="utf-8")
    assert "700 rows could not be scored" in result.stderr
    assert "700 rows could not be scored" in page
    assert "have no times" in page


@pytest.mark.parametrize("text", ['{"logits": [NaN, 1]}\n', "<html>404</html>", ""])
def test_a_replay_that_fails_leaves_no_older_report(text):
    run("replay", npy("day", NORMAL[:6000]), "--report", "page.html")
    Path("bad").write_text(text)
    run("replay", "bad", "--report", "page.html", code=1)
    page = Path("page.html").read_text(encoding="utf-8")
    assert "failed" in page
    assert "day.npy" not in page


def test_no_injected_score_stands_under_a_real_id():
    drill = "--inject", npy("far", NORMAL[:500] / 100), "--at", 6000
    firing, *_ = printed("replay", jsonl("day", NORMAL[:7000], id=["real"]), "--json", *drill)
    assert {example["id"] for example in firing["examples"]} == {"injected"}


def test_a_report_changes_no_alert():
    configure({"segment_by": ["shop"], "max_flag_rate": 0.2, "max_segments": 3, "reference": {"events": 500}})
    replay = "replay", jsonl("day", INCIDENT, shop="abcde"), "--json"
    assert run(*replay).stdout == run(*replay, "--report", "page.html").stdout != ""


def test_text_from_events_and_file_names_stays_text_at_a_terminal():
    configure({"segment_by": ["shop"], "reference": {"events": 1000}})
    rows = NORMAL.copy()
    rows[6000::10] = BLURRED[:900]
    file = jsonl("[red]\x1b[2J", rows, shop=["[/bold]\x1b[2J", *"abcdefghi"])
    output = run("replay", file).output
    assert "[/bold]\\x1b[2J" in output
    assert "[red]\\x1b[2J.jsonl" in output
    assert "\x1b" not in output


def test_a_drill_waits_for_a_reference_and_says_when_segments_were_still_learning():
    configure({"segment_by": ["shop"], "reference": {"events": 1000}})
    drill = jsonl("day", NORMAL[:3000], shop=["a", "a", "b"]), "--inject", npy("harmless", NORMAL[12000:])
    assert "would go into the reference" in run("replay", *drill, "--at", 1200, code=2).stderr
    assert "300 of its events went into the references" in facts(*drill, "--at", 2101)["drill"]
