"""Real model outputs, and files made of them."""

import json
from pathlib import Path

import numpy as np
import yaml
from click.testing import CliRunner

from stream.cli.main import main

DATA = Path(__file__).parents[1] / "data"
FASHION = dict(np.load(DATA / "fashion.npz"))
ALIGNMENT = dict(np.load(DATA / "alignment.npz"))
NORMAL, BLURRED, UNSEEN = FASHION["id_logits"][:15000], FASHION["blur_logits"], FASHION["near_logits"]
MATCHED, MISMATCHED = ALIGNMENT["id_scores"], ALIGNMENT["near_scores"]
INCIDENT = np.concatenate([NORMAL[:7000], BLURRED[:1000], NORMAL[7000:12000]])
START_MS = 1_767_225_600_000  # 2026-01-01T00:00:00Z


def run(*arguments, code=0, **options):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)
    assert result.exit_code == code, result.output
    return result


def said(*arguments, **options):
    return run(*arguments, **options).output


def encoded(documents):
    return [json.dumps(document).encode() for document in documents]


def printed(*arguments, **options):
    return [json.loads(line) for line in run(*arguments, **options).stdout.splitlines()]


def npy(name, rows):
    np.save(name, rows)
    return f"{name}.npy"


def messages(rows, **columns):
    """One a second."""
    for at, row in enumerate(rows.tolist()):
        fields = {name: values[at % len(values)] for name, values in columns.items()}
        yield json.dumps({"ts": START_MS + 1000 * at, "logits": row, **fields})


def jsonl(name, rows, **columns):
    Path(f"{name}.jsonl").write_text("\n".join(messages(rows, **columns)))
    return f"{name}.jsonl"


def configure(*monitors, **settings):
    defaults = {"name": "classifier", "topic": "outputs", "fields": {"time": "ts"}}
    monitors = [defaults | monitor for monitor in monitors]
    Path("config.yaml").write_text(yaml.safe_dump({**settings, "monitors": monitors}))
