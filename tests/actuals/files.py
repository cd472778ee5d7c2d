"""A binary model's predictions and their actuals, as messages."""

import json

import numpy as np

from tests.actuals.model import Traffic
from tests.replay.samples import START_MS

FIELDS = {"logits": "p", "id": "txn", "time": "ts"}
MONITOR = {"name": "fraud", "values": "probabilities", "fields": FIELDS}
ACTUALS = {
    "topic": "chargebacks",
    "fields": {"id": "txn", "actual": "is_fraud", "time": "at"},
    "within": "1h",
}


def history(count=16_000, *, gap_ms=1000, delay_ms=600_000):
    """Predictions, and in order of arrival the actuals of a third. Those from 9,000 to 12,000 are worse."""
    traffic = Traffic.drawn(count, classes=2).spoiled(0.4, slice(9000, 12_000))
    logit = np.where(traffic.predicted, traffic.score, -traffic.score)
    times = START_MS + gap_ms * np.arange(count)
    predictions = [
        {"txn": 7000 + row, "ts": time, "p": p}
        for row, (time, p) in enumerate(zip(times.tolist(), (1 / (1 + np.exp(-logit))).tolist(), strict=True))
    ]
    arrival = times + np.random.default_rng(0).integers(-delay_ms // 10, delay_ms, count)
    actuals = [
        {"txn": str(7000 + row), "at": int(arrival[row]), "is_fraud": bool(traffic.actual[row])}
        for row in arrival.argsort().tolist()
        if row % 3 == 0
    ]
    return predictions, actuals


def written(name, documents):
    with open(name, "w") as file:
        if name.endswith(".csv"):
            lines = [documents[0].keys(), *(document.values() for document in documents)]
            file.writelines(",".join(map(str, line)) + "\n" for line in lines)
        else:
            file.writelines(json.dumps(document) + "\n" for document in documents)
    return name


def without(documents, *keys):
    return [{key: value for key, value in document.items() if key not in keys} for document in documents]
