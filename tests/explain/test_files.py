"""The command on files of each kind, and in a replay's report."""

import csv
import json
import random
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

from tests.explain.traffic import (
    causes,
    configure,
    explained,
    in_build_72,
    incident,
    messages,
    run,
    scaled,
    write,
)

HOSTILE = "<script>alert(1)</script>[red]\x1b[2J\n"


def as_csv(rows):
    with open("events.csv", "w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["ts", "client.build", "locale", "logit_a", "logit_b", "logit_c"])
        writer.writerows([row["ts"], row["client"]["build"], row["locale"], *row["logits"]] for row in rows)
    return file.name


def as_parquet(rows):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), "events.parquet")
    return "events.parquet"


def as_shuffled(rows):
    return write(random.Random(0).sample(rows, len(rows)))


def as_untimed(rows):
    return write({name: value for name, value in row.items() if name != "ts"} for row in rows)


@pytest.mark.parametrize("save", [as_csv, as_parquet, as_shuffled, as_untimed])
def test_a_file_needs_no_config(save):
    file = save(messages(in_build_72(scaled), size=7000, onset=5500))
    assert causes(explained("drift", file)) == [("client.build", "72")]


def test_a_long_incident_is_sampled(monkeypatch):
    configure()
    monkeypatch.setattr("stream.explain.file_samples.BYTES", 100_000)
    found = explained("drift", write(messages(in_build_72(scaled), size=20_000)))
    assert causes(found) == [("client.build", "72")]
    assert 300 < found["events"] < 1000


def test_users_text_stays_text_at_the_terminal_and_in_the_report():
    configure()
    file = write(messages(in_build_72(lambda m: m.update(locale=HOSTILE, client={"build": 70}) or scaled(m))))
    shown = run("explain", incident("drift", file), file, "--messages").stdout
    assert "locale = <script>alert(1)</script>[red]\\x1b[2J\\n holds" in shown
    assert "\x1b" not in shown
    assert causes(explained("drift", file))[0] == ("locale", HOSTILE)
    run("replay", file, "--report", "report.html")
    page = Path("report.html").read_text()
    assert "locale = &lt;script&gt;alert(1)&lt;/script&gt;" in page
    assert "<script>alert" not in page


def test_messages_are_printed_only_on_request():
    configure()
    file = write(rows := messages(in_build_72(scaled)))
    assert "message" not in explained("drift", file)["examples"][0]
    worst = explained("drift", file, options=["--messages"])["examples"][0]
    assert worst["message"] == rows[worst["offset"] - 1] == min(rows, key=lambda row: max(row["logits"]))


def test_an_unknown_incident_is_refused_with_those_that_there_are():
    configure()
    file = write(messages(scaled))
    error = run("explain", "nonsense", file, code=2).stderr
    assert "has no incident 'nonsense'" in error
    assert f"\n  {incident('drift', file)}  model drift low, since 2026-01-01" in error


def test_a_pipe_is_refused_and_its_report_says_why():
    configure()
    text = "".join(f"{json.dumps(row)}\n" for row in messages(scaled))
    assert "save it to a file first" in run("explain", "abc", "-", input=text, code=2).stderr
    run("replay", "-", "--report", "report.html", input=text)
    assert "save it to a file first" in Path("report.html").read_text()
