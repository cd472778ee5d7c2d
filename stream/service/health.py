"""What a worker knows of itself. Its threads write here, and the HTTP port reads."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, get_args

from monitors.alert import Alert
from monitors.window import Window
from stream.service.supervised import ThreadHealth

Part = Literal["messages", "events"]  # a topic's messages are not scored, or its events not judged


@dataclass
class Judging:
    """Present while this worker is a source's judge. Counts start again when it takes over."""

    events: Counter[str] = field(default_factory=Counter)  # by monitor, as are the next two
    flags: Counter[str] = field(default_factory=Counter)
    late: Counter[str] = field(default_factory=Counter)
    invalid: Counter[tuple[str, str]] = field(default_factory=Counter)  # by monitor and reason
    windows: dict[str, Window] = field(default_factory=dict)  # each monitor's latest, perhaps still open
    open_incidents: list[Alert] = field(default_factory=list)  # the last alert of each
    checkpoint_s: float | None = None  # wall time of the last commit, or of taking over
    waits_for: int | None = None  # the partition that holds back the merge
    lag: dict[int, int] = field(default_factory=dict)  # unread records of the scores topic, by partition


@dataclass
class SourceHealth:
    scored: int = 0  # messages
    dead_letters: int = 0
    untimed: int = 0
    skipped: Counter[str] = field(default_factory=Counter)  # by monitor, messages that rightly have no score
    lag: dict[int, int] = field(default_factory=dict)  # unscored offsets of this worker's partitions
    judging: Judging | None = None


@dataclass
class WorkerHealth(ThreadHealth):
    sources: dict[str, SourceHealth]  # by topic

    def note(self, part: Part, topic: str, problem: object) -> None:
        """What is wrong with one topic while the threads go on; None once nothing is."""
        if problem:
            self.problems[f"{part} of {topic}"] = str(problem)
        else:
            self.problems.pop(f"{part} of {topic}", None)

    def unready(self) -> dict[str, str]:
        """Only the threads' problems: one topic's must not hold up a rollout, which may be its remedy."""
        problems = {
            key: text for key, text in dict(self.problems).items() if not key.startswith(get_args(Part))
        }
        return dict.fromkeys(set(self.starting), "starting") | problems
