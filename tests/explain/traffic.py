"""A small classifier's messages, with a fault from a known event on."""

import json
from pathlib import Path

import numpy as np
import yaml
from click.testing import CliRunner

from stream.cli.main import main

START_MS = 1_767_225_600_000
ONSET, SIZE = 2500, 4000
MONITOR = {
    "name": "model",
    "topic": "outputs",
    "fields": {"logits": "logits", "time": "ts", "id": "id"},
    "reference": {"events": 1500},
}


def messages(fault=None, *, size=SIZE, onset=ONSET, end=None, seed=0):
    """`fault` may change each message from the onset to the end. A quarter of them are of build 72."""
    rng, made = np.random.default_rng(seed), []
    logits = (np.eye(3)[rng.integers(3, size=size)] * rng.lognormal(1, 0.5, (size, 1))).round(4).tolist()
    columns = (
        rng.integers(69, 73, size),
        rng.choice(["de", "fr", "es"], size),
        rng.lognormal(4, 1, size).round(2),
    )
    for index, (build, locale, amount) in enumerate(zip(*(c.tolist() for c in columns), strict=True)):
        message = {"id": f"r{index}", "ts": START_MS + 100 * index, "client": {"build": build}}
        made.append(message | {"locale": locale, "amount": amount, "logits": logits[index]})
    for message in made[onset:end] if fault else ():
        fault(message)
    return made


def scaled(message, factor=0.1):
    message["logits"] = [round(logit * factor, 5) for logit in message["logits"]]


def in_build_72(change):
    return lambda message: message["client"]["build"] == 72 and change(message)


def true_classes(rows, onset):
    """The model is wrong for one in eleven, and from the onset on for all of build 72."""
    for at, row in enumerate(rows):
        is_wrong = at % 11 == 0 or (at >= onset and row["client"]["build"] == 72)
        yield (row["logits"].index(max(row["logits"])) + is_wrong) % 3


def write(rows, name="events.jsonl"):
    Path(name).write_text("".join(f"{row if isinstance(row, str) else json.dumps(row)}\n" for row in rows))
    return name


def configure(config=None, **settings):
    Path("config.yaml").write_text(yaml.safe_dump({**(config or {}), "monitors": [MONITOR | settings]}))


def run(*arguments, code=0, **options):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)
    assert result.exit_code == code, result.output
    return result


def incident(kind, *arguments):
    alerts = map(json.loads, run("replay", *arguments, "--json").stdout.splitlines())
    return next(alert["incident"] for alert in alerts if alert["kind"] == kind)


def explained(kind, *arguments, options=()):
    return json.loads(run("explain", incident(kind, *arguments), *arguments, "--json", *options).stdout)


def causes(explanation, *keys):
    return [tuple(cause[key] for key in ("field", "value", *keys)) for cause in explanation["causes"]]
