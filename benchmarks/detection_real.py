"""Real streams in their own order: are faults caught, and do alerts fall where accuracy fell?"""

import json
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from detection_common import REFERENCE, heading, judged, numbered, row
from river.drift import ADWIN
from scipy.special import expit
from scipy.stats import chi2_contingency

from monitors import logit_gap
from monitors.events import Events

CHUNK = SOON = 1000
ONSETS, FAULT_EVENTS = (5500, 7000, 9000), 4000
FAULTS = {"half": 0.5, "fifth": 0.2, "class": 0.4}  # the share of events that each touches


@dataclass(frozen=True)
class Stream:
    name: str
    logits: np.ndarray
    labels: np.ndarray
    times: np.ndarray

    @classmethod
    def load(cls, path: Path) -> Self:
        """A stream with no times gets one event a second."""
        with np.load(path) as arrays:
            times = arrays["time_ms"] if "time_ms" in arrays else 1000 * np.arange(len(arrays["labels"]))
            return cls(path.stem, arrays["logits"].astype(float), arrays["labels"], times)

    def broken(self, fault: str, onset: int, rng: np.random.Generator) -> Self:
        end = onset + FAULT_EVENTS
        logits, normal = self.logits[:end].copy(), self.logits[:REFERENCE]
        rows = onset + np.flatnonzero(rng.random(len(logits) - onset) < FAULTS[fault])
        if fault == "class":
            rarest = np.bincount(normal.argmax(axis=1), minlength=normal.shape[1]).argmin()
            winners = logits[rows].argmax(axis=1)
            logits[rows, rarest], logits[rows, winners] = logits[rows, winners], logits[rows, rarest]
        else:
            lowest = normal[np.argsort(logit_gap(normal))[: REFERENCE // 20]]
            logits[rows] = rng.choice(lowest, len(rows)) * rng.uniform(0.999, 1, (len(rows), 1))
        return replace(self, logits=logits, labels=self.labels[:end], times=self.times[:end])

    def harmed_chunks(self) -> np.ndarray:
        """Those whose accuracy is 5 points, and 3 standard errors, below the reference's."""
        right = self.logits.argmax(axis=1) == self.labels
        usual, chunks = right[:REFERENCE], in_chunks(right)
        error = np.sqrt(usual.var() / REFERENCE + chunks.var(axis=1) / CHUNK)
        return usual.mean() - chunks.mean(axis=1) >= np.maximum(0.05, 3 * error)


class Alarm(NamedTuple):
    """Positions in a stream."""

    raised: int
    covers: range


Detector = Callable[[list[Stream]], list[list[Alarm]]]


def in_chunks(values: np.ndarray) -> np.ndarray:
    return values[REFERENCE : len(values) // CHUNK * CHUNK].reshape(-1, CHUNK)


def driftwire(stream: Stream) -> list[Alarm]:
    logits, places = stream.logits, np.arange(len(stream.logits))
    probability = expit(logits[:, 1] - logits[:, 0]).astype("f4") if logits.shape[1] == 2 else None
    columns = stream.times, 0 * places, places, logit_gap(logits).astype("f4")
    alerts = judged(Events(*columns, predicted=numbered(logits.argmax(axis=1)), probability=probability))
    starts = {alert.incident: alert.events_seen - 1 for alert in alerts if alert.state == "firing"}
    ends = {alert.incident: alert.events_seen - 1 for alert in alerts if alert.state == "resolved"}
    return [Alarm(start, range(start, ends.get(incident, len(logits)))) for incident, start in starts.items()]


def adwin(stream: Stream) -> list[Alarm]:
    """On scores in standard deviations of the reference. An alarm covers the chunk that it falls in."""
    scores, detector, alarms = logit_gap(stream.logits), ADWIN(), []
    for position, score in enumerate((scores / scores[:REFERENCE].std()).tolist()):
        detector.update(score)
        if detector.drift_detected and position >= REFERENCE:
            alarms.append(Alarm(position, range(position, position + 1)))
    return alarms


def chi_square(stream: Stream) -> list[Alarm]:
    """Each chunk's predicted classes against the reference's, at the customary p < 0.05."""
    classes, width = stream.logits.argmax(axis=1), stream.logits.shape[1]
    usual = np.bincount(classes[:REFERENCE], minlength=width)
    tables = (np.array([usual, np.bincount(chunk, minlength=width)]) for chunk in in_chunks(classes))
    return _by_chunk([chi2_contingency(table[:, table.any(axis=0)]).pvalue < 0.05 for table in tables])


def cbpe(python: Path, streams: list[Stream]) -> list[list[Alarm]]:
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{index}.npz") for index in range(len(streams))]
        for path, stream in zip(paths, streams, strict=True):
            np.savez(path, logits=stream.logits, labels=stream.labels)
        command = [python, Path(__file__).parent / "peers" / "cbpe.py", *paths]
        lines = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()
    return [_by_chunk(json.loads(line)["alert"]) for line in lines]


def _by_chunk(alerted: list[bool]) -> list[Alarm]:
    starts = (REFERENCE + CHUNK * np.flatnonzero(alerted)).tolist()
    return [Alarm(start + CHUNK - 1, range(start, start + CHUNK)) for start in starts]


def _each(detector: Callable[[Stream], list[Alarm]]) -> Detector:
    return lambda streams: [*map(detector, streams)]


def real_streams(streams: list[Stream], nannyml: Path | None) -> None:
    detectors = {
        "Driftwire": _each(driftwire),
        "ADWIN": _each(adwin),
        "chi-square on classes": _each(chi_square),
    }
    if nannyml:
        detectors["NannyML's CBPE"] = partial(cbpe, nannyml)
    natural = {name: detector(streams) for name, detector in detectors.items()}
    heading(
        "Faults caught within 1,000 events", "detector", "quiet onsets", *(f"`{fault}`" for fault in FAULTS)
    )
    for name, detector in detectors.items():
        row(name, *_faults_caught(detector, streams, natural[name]))
    columns = "harmed chunks under an alert", "alerted chunks that were harmed", "incidents or alarms"
    heading("Alerts on the untouched streams", "detector", *columns)
    for name, alarms in natural.items():
        row(name, *_harm_found(streams, alarms))
    heading("Driftwire on each stream", "stream", "harmed chunks", *columns)
    for stream, alarms in zip(streams, natural["Driftwire"], strict=True):
        harmed = stream.harmed_chunks()
        row(f"`{stream.name}`", f"{harmed.sum()} of {len(harmed)}", *_harm_found([stream], [alarms]))


def _faults_caught(detector: Detector, streams: list[Stream], natural: list[list[Alarm]]) -> list[str]:
    """Only onsets at which the detector is quiet without the fault count."""
    quiet = [
        (stream, onset)
        for stream, alarms in zip(streams, natural, strict=True)
        for onset in ONSETS
        if not any(alarm.raised < onset + SOON and alarm.covers.stop > onset for alarm in alarms)
    ]
    cells = [f"{len(quiet)} of {len(streams) * len(ONSETS)}"]
    for fault in FAULTS:
        rng = np.random.default_rng([8, *fault.encode()])
        found = zip(
            quiet, detector([stream.broken(fault, onset, rng) for stream, onset in quiet]), strict=True
        )
        caught = [any(0 <= alarm.raised - onset < SOON for alarm in alarms) for (_, onset), alarms in found]
        cells.append(_share(sum(caught), len(quiet)))
    return cells


def _harm_found(streams: list[Stream], found: list[list[Alarm]]) -> list[str]:
    alerted = []
    for stream, alarms in zip(streams, found, strict=True):
        covered = np.zeros(len(stream.labels), bool)
        for alarm in alarms:
            covered[alarm.covers] = True
        alerted += in_chunks(covered).any(axis=1).tolist()
    harmed = np.concatenate([stream.harmed_chunks() for stream in streams])
    both = int((harmed & alerted).sum())
    return [_share(both, harmed.sum()), _share(both, sum(alerted)), f"{sum(map(len, found)):,}"]


def _share(part: int, whole: int) -> str:
    return f"{part / whole:.0%}" if whole else ""
