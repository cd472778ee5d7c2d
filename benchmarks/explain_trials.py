"""Seeded traffic with twenty awkward fields, and a fault that one field explains or that none does."""

from dataclasses import dataclass

import numpy as np

from stream.config.monitor import MonitorConfig

START_MS = 1_767_225_600_000
KINDS = ("drift_low", "drift_high", "class_mix", "accuracy", "invalid_rate")
PLANTED = ("worse", "grew", "new", "range", "missing", "tenant", "unit", "constant")
TRAFFIC = ("independent", "sessions", "unnamed_sessions", "hidden_sessions")
MONITOR = MonitorConfig(
    name="model", topic="outputs", fields={"logits": "logits", "time": "ts", "id": "id", "actual": "y"}
)


@dataclass(frozen=True)
class Trial:
    kind: str
    planted: str | None
    traffic: str
    seed: int
    before: int = 6000
    during: int = 2000

    @property
    def field(self) -> str | None:
        """The right answer."""
        named = {
            "range": "amount",
            "unit": "amount",
            "constant": "amount",
            "missing": "country",
            "tenant": "tenant",
        }
        return self.planted and named.get(self.planted, "client.build")

    def messages(self) -> list[dict]:
        rng = np.random.default_rng([self.seed, KINDS.index(self.kind), TRAFFIC.index(self.traffic)])
        size = self.before + self.during
        late, session = np.arange(size) >= self.before, _sessions(rng, size, self.traffic)
        columns = _other_fields(
            rng, session, np.arange(size) if self.traffic == "hidden_sessions" else session
        )
        columns |= {"session": session * 7919 % 100_003} if self.traffic == "sessions" else {}
        columns["items"] = rng.poisson(columns["amount"] / 20)
        broken = self._plant(rng, columns, session, late)
        columns |= _tied_to_build(rng, columns, session)
        columns |= self._outputs(rng, columns, session, broken)
        return [
            _nested(dict(zip(columns, row, strict=True)))
            for row in zip(*map(_listed, columns.values()), strict=True)
        ]

    def _plant(self, rng, columns, session, late):
        """Change the fields, and say which events the fault reaches."""
        share, strength = rng.uniform(0.1, 0.35), rng.uniform(0.5, 0.9)
        draw, struck = _each(rng.random, session), _each(rng.random, session) < strength
        if self.planted in ("worse", "grew", "new"):
            earlier = {"worse": share, "grew": share / 8, "new": 0}[self.planted]
            inside = draw < np.where(late, share, earlier)
            columns["client.build"] = np.where(inside, 72, columns["client.build"])
            return inside & struck & (late | (self.planted == "grew"))
        if self.planted == "range":
            return late & struck & (columns["amount"] > np.quantile(columns["amount"], 1 - share))
        if self.planted == "missing":
            columns["country"] = np.where(late & (draw < share), None, columns["country"])
            return late & struck & (draw < share)
        if self.planted == "tenant":
            columns["tenant"] = np.where(draw < share, "t417", columns["tenant"])
            return late & struck & (draw < share)
        if self.planted:
            changed = columns["amount"] * 100 if self.planted == "unit" else 0
            columns["amount"] = np.where(late, changed, columns["amount"]).round(2)
        # With no field to tell by, the fault comes at once, or builds up.
        ramp = (np.arange(len(late)) - self.before) / self.during + 0.5 if self.seed % 2 else 1
        return late & (draw < share * ramp)

    def _outputs(self, rng, columns, session, broken):
        """One locale is always hard, and one channel favours a class, but neither is a cause."""
        size = len(session)
        ease = 0.6 * _each(rng.standard_normal, session) + 0.8 * rng.standard_normal(size)
        gap = np.exp(1 + 0.5 * ease - 0.5 * (columns["locale"] == "l0"))
        winner = np.where(
            (columns["channel"] == "c0") & (rng.random(size) < 0.4), 0, rng.integers(4, size=size)
        )
        wrong = rng.random(size) < 0.35 / (1 + gap)
        factor = {"drift_low": 0.1, "drift_high": 8}.get(self.kind, 1)
        gap = np.where(broken, gap * factor, gap).round(4)
        winner = np.where(broken & (self.kind == "class_mix"), 0, winner)
        wrong |= broken & (self.kind == "accuracy")
        logits = (np.eye(4)[winner] * gap[:, None]).tolist()
        lost = broken & (self.kind == "invalid_rate") | (rng.random(size) < 0.002)
        return {
            "logits": [None if gone else row for row, gone in zip(logits, lost, strict=True)],
            "y": (winner + wrong) % 4,
            "label": np.array(["cat", "dog", "owl", "eel"])[winner],
            "confidence": (1 / (1 + 3 * np.exp(-gap))).round(4),
        }


def _sessions(rng, size, traffic):
    """Each event's session. Sessions hold 12 events on average, a few hold 100, and about 8 overlap."""
    if traffic == "independent":
        return np.arange(size)
    lengths = np.ceil(rng.lognormal(2, 1, size // 6)).clip(max=150).astype(int)
    session = np.arange(len(lengths)).repeat(lengths)
    times = (lengths.cumsum() - lengths)[session] + rng.random(len(session)) * 8 * lengths[session]
    return session[np.argsort(times)][:size]


def _each(draw, session):
    """One draw for each session."""
    return draw(session.max() + 1)[session]


def _other_fields(rng, session, person):
    """Fields of many values go by `person`. Where that is the session, they give the sessions away."""
    size = len(session)
    index = np.arange(size)

    def category(prefix, count, of=session):
        weights = 1 / np.arange(1, count + 1)
        return np.char.add(
            prefix, _each(lambda n: rng.choice(count, n, p=weights / weights.sum()), of).astype(str)
        )

    return {
        "id": np.char.add("r", rng.permutation(size).astype(str)),
        "ts": START_MS + 100 * index,
        "client.build": 68 + _each(lambda n: rng.integers(4, size=n), session),
        "locale": category("l", 6),
        "channel": category("c", 3),
        "country": category("n", 40, person).astype(object),
        "tenant": category("t", 300, person),
        "user": category("u", 20_000, person),
        "host": category("h", 12, index),
        "amount": rng.lognormal(4, 1, size).round(2),
        "age": _each(lambda n: rng.integers(18, 80, n), person),
        "coupon": np.where(rng.random(size) < 0.7, None, category("k", 8, index)),
        # These move with time, and have nothing to do with the fault.
        "uptime": index // 10 + rng.integers(1000),
        "load": rng.standard_normal(size).cumsum().round(2),
        "latency": (rng.gamma(4, 10, size) * (1 + index / size)).round(1),
        "shard": np.char.add("s", ((index + rng.integers(2000)) // rng.integers(300, 2500)).astype(str)),
        "release": np.where(index < rng.integers(size), "r1", "r2"),
        "rollout": np.where(_each(rng.random, session) < index / size, "b", "a"),
    }


def _tied_to_build(rng, columns, session):
    agrees = _each(rng.random, session) < 0.85
    return {
        "client.os": np.where((columns["client.build"] >= 71) | ~agrees, "android", "ios"),
        "client.sdk": np.where(
            agrees, columns["client.build"] - 60, 8 + _each(lambda n: rng.integers(5, size=n), session)
        ),
    }


def _listed(column):
    return column.tolist() if isinstance(column, np.ndarray) else column


def _nested(fields):
    client = {name[7:]: fields.pop(name) for name in list(fields) if name.startswith("client.")}
    return {name: value for name, value in fields.items() if value is not None} | {"client": client}
