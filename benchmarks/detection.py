"""How fast the default detector finds real changes, and how seldom it cries wolf, beside river's ADWIN.

    python benchmarks/detection.py --data DIR

DIR holds .npz files of two kinds, and `--data` may be repeated. A real stream has `logits` and `labels` in
their own order, and perhaps `time_ms`. A pool has `id_logits` or `id_scores`, and the same for each kind of
shifted input, one of which is `near`. Every stream is seeded, and every detector sees the same ones.
"""

import argparse
import json
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from detection_classes import class_changes
from detection_common import REFERENCE, heading, judged, numbered, row
from detection_real import Stream, real_streams
from detection_streams import MIDDLES, Change, Model
from river.drift import ADWIN

from monitors import detect
from monitors.events import NO_TIME, Categorical, Events
from monitors.settings import TOLERANCES

LEAD_IN = 500  # clean events before a change
HORIZON = 20_000  # a change not found within so many events is a miss, and counts as that delay
EQUAL_RATE = 10  # false alarms per million, to which both detectors are tuned
CLEAN_RUN = 400_000

# Takes a stream that starts with its reference; yields the positions, after that, of its alarms.
Detector = Callable[[np.ndarray], Iterator[int]]


def driftwire(scores: np.ndarray, **settings) -> Iterator[int]:
    alerts = detect(scores[:REFERENCE], scores[REFERENCE:], **settings)
    return (alert.index for alert in alerts if alert.state == "firing")


def adwin(scores: np.ndarray, **settings) -> Iterator[int]:
    detector = ADWIN(**settings)
    for position, score in enumerate(scores.tolist(), -REFERENCE):
        detector.update(score)
        if detector.drift_detected and position >= 0:
            yield position


def all_signals(stream: np.ndarray, *, segments: int = 1) -> list[int]:
    """Driftwire on scores and classes. Segments have unequal sizes, and each its own scale."""
    rng, size = np.random.default_rng(len(stream)), len(stream)
    weights = 1 / np.arange(1, segments + 1)
    codes = rng.choice(segments, size, p=weights / weights.sum()).astype(np.int32)
    scaled = stream["score"] * rng.uniform(0.5, 2, segments)[codes] + rng.normal(0, 2, segments)[codes]
    events = Events(
        *(np.full(size, NO_TIME), codes * 0, np.arange(size), scaled.astype("f4")),
        predicted=numbered(stream["predicted"]),
        segment=Categorical(codes, [json.dumps({"segment": str(code)}) for code in range(segments)]),
    )
    return [alert.events_seen for alert in judged(events) if alert.state == "firing"]


def first_alarm_rate(detector: Detector, model: Model, runs: int, seed: int) -> float:
    """Alarms per million clean events. A run ends at its first, so staying in alarm is no advantage."""
    rng, length = np.random.default_rng(seed), 100_000
    firsts = [next(detector(model.draw(REFERENCE + length, rng)), length) for _ in range(runs)]
    return 1e6 * sum(first < length for first in firsts) / sum(firsts)


def tuned(
    detector: Callable[[float], Detector], quiet: float, loud: float, model: Model, runs: int
) -> Detector:
    """The detector at the setting, between these two, that gives EQUAL_RATE."""
    for _ in range(6):
        middle = (quiet * loud) ** 0.5
        too_loud = first_alarm_rate(detector(middle), model, runs, seed=1) > EQUAL_RATE
        quiet, loud = (quiet, middle) if too_loud else (middle, loud)
    return detector((quiet * loud) ** 0.5)


def delays(detector: Detector, model: Model, change: Change, runs: int) -> np.ndarray:
    """Events from the change to the first alarm, in the runs that had none before it."""
    rng = np.random.default_rng([2, *repr(change).encode()])
    clean = REFERENCE + LEAD_IN
    streams = (np.r_[model.draw(clean, rng), model.changed(change, HORIZON, rng)] for _ in range(runs))
    found = np.array([next(detector(stream), LEAD_IN + HORIZON - 1) for stream in streams]) - LEAD_IN + 1
    return found[found > 0]


def geometric_mean(values: list[float]) -> float:
    return float(np.exp(np.mean(np.log(values))))


def compare(name: str, pairs: list[tuple[np.ndarray, np.ndarray]], *more: object) -> None:
    """One row for some changes, each a pair of Driftwire's and ADWIN's delays."""
    sides = list(zip(*pairs, strict=True))
    means, medians = ([geometric_mean([*map(f, side)]) for side in sides] for f in (np.mean, np.median))
    misses = [np.mean(np.concatenate(side) == HORIZON) for side in sides]
    both = [f"{ours:.0f} / {theirs:.0f} ({ours / theirs:.2f}x)" for ours, theirs in (means, medians)]
    row(name, len(pairs), *both, f"{misses[0]:.1%} / {misses[1]:.1%}", *more)


def equal_false_alarms(models: list[Model], runs: int) -> None:
    columns = "model", "changes", "mean", "median", "missed", "false alarms per million"
    heading("Delay at equal false alarms: Driftwire / ADWIN", *columns)
    results = {}
    for model in models:
        ours = tuned(lambda p: partial(driftwire, sensitivity=0, patience=p), 1e6, 5e4, model, 3 * runs)
        theirs = tuned(lambda delta: partial(adwin, delta=delta), 0.005, 0.15, model, 3 * runs)
        pairs = {
            (model, c): tuple(delays(d, model, c, runs) for d in (ours, theirs)) for c in model.changes()
        }
        rates = (first_alarm_rate(detector, model, 3 * runs, seed=3) for detector in (ours, theirs))
        compare(model.name, [*pairs.values()], " / ".join(f"{rate:.1f}" for rate in rates))
        results |= pairs
    compare("all", [*results.values()], "")
    compare("all but stuck", [pair for (_, change), pair in results.items() if change.source != "stuck"], "")


def defaults(models: list[Model], runs: int) -> None:
    heading("Delay at default settings: Driftwire / ADWIN", "changes", "count", "mean", "median", "missed")
    cases = [(model, change) for model in models for change in model.changes()]
    results = {
        case: tuple(delays(detector, *case, runs) for detector in (driftwire, adwin)) for case in cases
    }
    large = {
        (m, change): pair for (m, change), pair in results.items() if change.share >= 0.3 and not change.ramp
    }
    for model in models:
        compare(f"30% and more, {model.name}", [pair for (m, _), pair in large.items() if m is model])
    compare("30% and more, all", [*large.values()])
    compare(
        "30% and more, but stuck", [pair for (_, change), pair in large.items() if change.source != "stuck"]
    )
    for share in 0.1, 0.05:
        compare(f"{share:.0%}", [pair for (_, change), pair in results.items() if change.share == share])
    compare("ramp over 20,000 events", [pair for (_, change), pair in results.items() if change.ramp])
    for source, (mean, _) in MIDDLES.items():
        pairs = [
            tuple(delays(d, model, Change(source, 0.3), runs) for d in (driftwire, adwin)) for model in models
        ]
        compare(f"30% to the lower middle; the mean falls {-0.3 * mean:.1f}", pairs)


def false_incidents(models: list[Model], runs: int) -> None:
    heading("False incidents at default settings", "traffic", "events", "incidents", "per million", "ADWIN")
    cases = {
        "independent": (Model.events, 1),
        "geometric bursts, mean 5": (partial(Model.geometric, mean=5), 1),
        "geometric bursts, mean 20": (Model.geometric, 1),
        "geometric bursts, 8 interleaved": (partial(Model.geometric, clients=8), 1),
        "log-normal bursts, mean 20": (Model.log_normal, 1),
        "log-normal bursts, 8 interleaved": (partial(Model.log_normal, clients=8), 1),
        "eight levels": (Model.rounded, 1),
        "70% ties": (Model.tied, 1),
        "200 segments": (Model.events, 200),
        "wobble, of all scores": (partial(Model.wobble, slide=True), 1),
        "wobble, of the lowest": (partial(Model.wobble, slide=False), 1),
    }
    for name, (traffic, segments) in cases.items():
        rng, ours, theirs = np.random.default_rng([4, *name.encode()]), [], []
        for model in models:
            for run in range(runs):
                stream = traffic(model, REFERENCE + CLEAN_RUN + run, rng)
                ours.append(len(all_signals(stream, segments=segments)))
                if run < 3 and segments == 1:
                    theirs.append(len([*adwin(stream["score"])]))
        peer = f"{1e6 * np.mean(theirs) / CLEAN_RUN:,.1f}" if theirs else ""
        row(
            name,
            f"{len(ours) * CLEAN_RUN / 1e6:.0f}M",
            sum(ours),
            f"{1e6 * np.mean(ours) / CLEAN_RUN:.2f}",
            peer,
        )


def lasting_changes(models: list[Model], runs: int) -> None:
    heading("Lasting changes", "change", "runs", "caught", "median delay", "incidents when caught")
    cases = {"ramp to 30% over 1M events": (Change("near", 0.3, 10**6), 10**6)}
    cases |= {
        f"step to {share:.0%}, 300,000 events": (Change("near", share), 300_000)
        for share in (0.05, 0.1, 0.3, 1)
    }
    cases["all scores up by a tenth, 300,000 events"] = Change("warm", 1), 300_000
    for name, (change, length) in cases.items():
        rng = np.random.default_rng(5)
        streams = (
            np.r_[m.draw(REFERENCE, rng), m.changed(change, length, rng)] for m in models * (runs // 3)
        )
        alarms = [[*driftwire(stream)] for stream in streams]
        caught = [found for found in alarms if found] or [[np.nan]]
        figures = f"{np.median([found[0] for found in caught]):,.0f}", f"{np.mean([*map(len, caught)]):.2f}"
        row(name, len(alarms), sum(map(bool, alarms)), *figures)


def sensitivities(models: list[Model], runs: int) -> None:
    heading("The lowest flag rate that is caught in nine runs of ten", "sensitivity", "sudden", "gradual")
    for name in TOLERANCES:
        detector = partial(driftwire, sensitivity=name)
        row(name, *(f"{least_caught(detector, models, ramp, runs):.1%}" for ramp in (0, 200_000)))


def least_caught(detector: Detector, models: list[Model], ramp: int, runs: int) -> float:
    """Outliers are mixed in, at once or over `ramp` events, and must be found within HORIZON more."""
    missed, caught, rng = 0.05, 0.21, np.random.default_rng(6)
    for _ in range(5):
        rate, found = (missed + caught) / 2, []
        for model in models * (runs // 3):
            flagged = np.mean(model.pools["near"] < np.quantile(model.pools["id"], 0.05))
            change = Change("near", (rate - 0.05) / (flagged - 0.05), ramp)
            found.append(
                any(detector(np.r_[model.draw(REFERENCE, rng), model.changed(change, ramp + HORIZON, rng)]))
            )
        missed, caught = (missed, rate) if np.mean(found) >= 0.9 else (rate, caught)
    return caught


PARTS = {
    part.__name__: part
    for part in (equal_false_alarms, defaults, false_incidents, lasting_changes, sensitivities, class_changes)
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, required=True, metavar="DIR", action="append")
    parser.add_argument(
        "--nannyml", type=Path, metavar="PYTHON", help="a Python that has NannyML, to compare"
    )
    parser.add_argument("--runs", type=int, default=30, help="streams for each case and model (default 30)")
    parser.add_argument(
        "--only", choices=["real_streams", *PARTS], action="append", help="run only this part"
    )
    options = parser.parse_args()
    paths = [path for folder in options.data for path in sorted(folder.glob("*.npz"))]
    if not paths or options.runs < 3:
        sys.exit("--data must hold a .npz file, and --runs must be at least 3")
    real = [path for path in paths if "labels" in np.load(path)]
    models, wanted = (
        [Model(path) for path in paths if path not in real],
        options.only or ["real_streams", *PARTS],
    )
    if real and "real_streams" in wanted:
        real_streams([Stream.load(path) for path in real], options.nannyml)
    for name in filter(wanted.__contains__, PARTS if models else ()):
        PARTS[name](models, options.runs)


if __name__ == "__main__":
    main()
