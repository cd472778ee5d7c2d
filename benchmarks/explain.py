"""How often `explain` puts a planted cause first, and how often it names one where none was planted.

python -m benchmarks.explain [--seeds N] [--during EVENTS]
"""

import argparse
import io
import tempfile
from collections import defaultdict
from contextlib import redirect_stderr
from itertools import product
from pathlib import Path

import msgspec

from benchmarks.explain_trials import KINDS, MONITOR, PLANTED, START_MS, TRAFFIC, Trial
from stream.config.deployment import Config
from stream.explain.analysis import Depth
from stream.explain.explanation import Explanation
from stream.explain.replayed import ReplayExplainer
from stream.replay.replay import Replay
from stream.sources.inputs import Inputs
from stream.sources.span import WHOLE


def explained(trial: Trial) -> Explanation | None:
    """Of the first incident that a replay raises after the fault begins; None if it raises none."""
    with tempfile.NamedTemporaryFile() as file, redirect_stderr(io.StringIO()):
        Path(file.name).write_bytes(msgspec.json.Encoder().encode_lines(trial.messages()))
        inputs = Inputs(file.name, Config(monitors=[MONITOR]), Path())
        replay, alerts = Replay(inputs, WHOLE, None), []
        explainer = ReplayExplainer(replay, inputs)
        for verdicts in replay.steps():
            explainer.add(verdicts)
            alerts += (alert for verdict in verdicts.values() for alert in verdict.alerts)
        fired = [
            alert for alert in alerts
            if alert.state == "firing" and trial.kind.startswith(alert.kind)
            and 1000 * alert.time.timestamp() >= START_MS + 100 * trial.before
        ]  # fmt: skip
        return next(explainer.explanations(fired[:1], Depth()), None)


def first_field(explanation: Explanation) -> str | None:
    return explanation.causes[0].field if explanation.causes else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=2, help="for each kind of incident, cause and traffic")
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--during", type=int, default=4000, help="events in an incident")
    options = parser.parse_args()
    cases = product(KINDS, [*PLANTED, *[None] * 4], TRAFFIC, range(options.seeds))
    results, quiet = defaultdict(list), 0
    for seed, (kind, planted, traffic, _) in enumerate(cases, options.first_seed):
        trial = Trial(kind, planted, traffic, seed, during=options.during)
        if not (explanation := explained(trial)):
            quiet += 1
            continue
        what = "planted cause first" if planted else "a cause named, with none planted"
        for group in filter(None, ("all", kind, traffic, planted)):
            results[what, group].append(
                first_field(explanation) == trial.field if planted else bool(explanation.causes)
            )
    for (what, group), found in sorted(results.items()):
        print(f"{what:34} {group:17} {sum(found):4} of {len(found):4}  {sum(found) / len(found):.1%}")
    print(f"{quiet} more trials raised no incident")


if __name__ == "__main__":
    main()
