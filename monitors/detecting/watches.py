"""The five watches of a monitor: what each looks at, and how its charts are set."""

import math
from functools import partial

import numpy as np

from monitors.alerting.incident import Concern, Incident
from monitors.alerting.tally import Recent
from monitors.alerting.writer import Raised, Writer
from monitors.columns import WHOLE, Bins, Bools, Floats, Rows
from monitors.detecting.charts import FALLS, RISES, Charts, Table, drift_table, rate_table, stuck_table
from monitors.detecting.rivers import RiverDetector
from monitors.detecting.watch import Watch
from monitors.learning.copies import Repeat
from monitors.learning.cycles import Spell, excess
from monitors.learning.normal import Ranked
from monitors.learning.ranks import BINS, NO_BIN, TWENTIETH
from monitors.saved import Saved
from monitors.settings import Cusum

SEGMENT_CONFIDENCE = 2.5  # standard errors allowed for a reference; among many segments, some are far out
SEGMENT_PATIENCE = 30  # times the whole monitor's
FLAG_ODDS, INVALID_ODDS = (1.3, 4.0), (3.0, 30.0)
YES, BLANK = range(1, 2), np.uint8(2)  # symbols of a rate's charts


class Watches(Saved):
    saved = (
        *("low", "high", "stuck", "flag_rate", "invalid_rate"),
        *("recent", "river", "segmented", "troubled", "last_message"),
    )

    def __init__(self, writer: Writer) -> None:
        self.rules, self.normal = rules, normal = writer.rules, writer.normal
        self.recent = Recent()
        self.river = RiverDetector(rules.detector, normal.references)
        watch = partial(Watch, writer=writer, recent=self.recent)
        self.low = watch(Concern("drift", "low", range(TWENTIETH), rules.critical_share), len(FALLS))
        self.high = watch(Concern("drift", "high", range(BINS - TWENTIETH, BINS), 0.5), len(RISES))
        self.stuck = watch(Concern("stuck", None, YES, 0.5), 1)
        large = _large(rules.max_flag_rate, rules.critical_share)
        self.flag_rate = watch(Concern("flag_rate", None, YES, large), len(FLAG_ODDS))
        large = _large(rules.max_invalid_rate, 0.1)
        self.invalid_rate = watch(Concern("invalid_rate", None, YES, large), len(INVALID_ODDS))
        self.all = self.low, self.high, self.stuck, self.flag_rate, self.invalid_rate
        self.low.on_recovery = self.high.on_recovery = self._remember
        self.segmented = len(normal.given) > 1
        self.troubled = False  # drift or a stuck model has touched this epoch
        self.last_message = [-1, -1]  # partition and offset

    def judge(self, ranked: Ranked) -> tuple[list[Raised], Bools]:
        """The alerts that the rows raise, and which rows are part of a drift or of a stuck model."""
        rows, groups, alarms = ranked.rows, ranked.groups, self.river.alarms(ranked.rows)
        rounds, troubled = [], np.zeros(len(rows), bool)
        if ranked.count or self.low.open or self.high.open or self.stuck.open:
            rounds = [
                self.low.judge(rows, groups, rows.bin, alarms.get(False)),
                self.high.judge(rows, groups, rows.bin, alarms.get(True)),
                self.stuck.judge(rows, groups, ranked.repeat),
            ]
            troubled = rounds[0].claimed | rounds[1].claimed | rounds[2].claimed
            self.troubled |= bool(troubled.any())
        if self.flag_rate.whole:
            rounds.append(self.flag_rate.judge(rows, groups, _flags(ranked)))
        if self.invalid_rate.whole:
            rounds.append(self.invalid_rate.judge(rows, groups, self._invalid(rows)))
        self.recent.add(rows)
        return [raised for work in rounds for raised in work.raised], troubled

    def tune(self) -> None:
        """Set the charts for the present references and traffic."""
        rules, normal, traffic = self.rules, self.normal, self.normal.traffic
        fixed = rules.detector.patience if isinstance(rules.detector, Cusum) else None
        patience, dispersion = fixed or traffic.patience(rules.false_alarm_every), _coarse(traffic.dispersion)
        own_patience, alike = SEGMENT_PATIENCE * patience, np.zeros(len(normal.roster))
        for watch in self.low, self.high:
            rising = watch.concern.rising
            charts = partial(self._drift_charts, rising=rising, dispersion=dispersion)
            least, most = (tolerance + traffic.blend[rising] for tolerance in rules.tolerances)
            earned = _earned(least, most, traffic.wander[rising])
            watch.whole = charts(alike + normal.certainty, earned, _confidence(normal.certainty), patience)
            if self.segmented:
                watch.own = charts(normal.independent_events(), most, SEGMENT_CONFIDENCE, own_patience)
        self.stuck.whole = self._stuck_charts(patience)
        if self.segmented:
            self.stuck.own = self._stuck_charts(own_patience)
        self.flag_rate.whole = _rate_charts(rules.max_flag_rate, FLAG_ODDS, patience, dispersion)
        self.invalid_rate.whole = _rate_charts(rules.max_invalid_rate, INVALID_ODDS, patience, 1)

    def busy_slots(self) -> list[int]:
        return [slot for watch in self.all for incident in watch.open for slot in incident.main_slots()]

    def _drift_charts(
        self,
        events: Floats,
        tolerance: float,
        confidence: float,
        patience: float,
        *,
        rising: bool,
        dispersion: float,
    ) -> Charts:
        places, allowed = self.normal.cycles.allowed(len(events), rising=rising)
        sizes = np.floor(4 * np.log2(events))  # in steps of a fifth, so that tables are shared

        def table(slot: int) -> Table:
            return drift_table(
                rising=rising,
                events=2 ** (sizes[slot] / 4),
                confidence=confidence if tolerance else 0,
                tolerance=tolerance,
                tails=tuple(allowed[places[slot]]),
                patience=patience,
                dispersion=dispersion,
            )

        return Charts.of(sizes * len(allowed) + places, table)

    def _stuck_charts(self, patience: float) -> Charts:
        ties = np.ceil(self.normal.references.tie_share.clip(0.5) * 200) / 200
        burst = _coarse(self.normal.traffic.inflation)
        return Charts.of(ties, lambda slot: stuck_table(ties[slot], patience=patience, burst=burst))

    def _invalid(self, rows: Rows) -> Bins:
        """One message counts once, however many invalid events it holds."""
        symbols: Bins = (rows.slot == WHOLE).view(np.uint8)
        at = np.flatnonzero(symbols)
        if len(at):
            messages = np.stack((rows.partition[at], rows.offset[at]), axis=1)
            symbols[at[(messages == np.vstack((self.last_message, messages[:-1]))).all(axis=1)]] = BLANK
            self.last_message = messages[-1].tolist()
        return symbols

    def _remember(self, incident: Incident, concern: Concern, time: int) -> None:
        tails, start = incident.tally.worst_tails(rising=concern.rising), incident.onset_time
        ended = not incident.lenient or incident.tally.ended_normal(rising=concern.rising)
        if ended and not incident.critical and tails[TWENTIETH - 1] < concern.large:
            size = excess(incident.tally.bins, rising=concern.rising)
            self.normal.cycles.remember(
                Spell(incident.slot, concern.rising, start, time - start, tails.tolist(), size)
            )


def _rate_charts(
    limit: float | None, odds: tuple[float, ...], patience: float, dispersion: float
) -> Charts | None:
    if limit is None:
        return None
    return Charts.of(
        np.zeros(1), lambda _: rate_table(limit, odds=odds, patience=patience, dispersion=dispersion)
    )


def _flags(ranked: Ranked) -> Bins:
    rows = ranked.rows
    counts = rows.judged & ((rows.bin != NO_BIN) | (ranked.repeat == Repeat.UNKNOWN.value))
    return np.where(counts, rows.flagged, BLANK).astype(np.uint8)


def _large(limit: float | None, least: float) -> float:
    """A rate is large at twice its limit, or halfway from there to all events if that is less."""
    return max(least, min(2 * (limit or 0), (1 + (limit or 0)) / 2))


def _earned(least: float, most: float, wander: float) -> float:
    """Steady traffic is held to the least tolerance, and gains more as it is seen to wander.

    A harmless wobble is slow, and earns what it needs on the way up. A ramp can earn no more than a wobble.
    """
    return min(least + round(1.5 * wander, 2), most)


def _confidence(events: float) -> float:
    """Standard errors allowed for the reference: from 1, where the tolerance covers the rest, to 2."""
    return round(min(max(1 + math.log2(4000 / events) / 4, 1), 2), 1)


def _coarse(factor: float) -> float:
    return 2 ** (math.ceil(4 * math.log2(factor)) / 4)
