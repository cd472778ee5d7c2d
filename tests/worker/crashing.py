"""`python -m tests.worker.crashing POINT run ...`: a worker with one fault built in."""

import os
import signal
import sys
import threading

from stream.cli.main import main
from stream.cluster import client_patches
from stream.cluster.producer import CheckedProducer
from stream.pipeline import intake, live, stored
from stream.service import supervised
from stream.worker import marks, scoring, transactions
from stream.worker.source_scorer import SourceScorer

alerting = threading.local()  # whether this thread's transaction carries an alert


def hook(owner, name, *, before=None, after=None):
    original = getattr(owner, name)

    def hooked(*arguments, **options):
        if before:
            before(*arguments)
        result = original(*arguments, **options)
        if after:
            after(*arguments)
        return result

    setattr(owner, name, hooked)


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def die_if_alerting(*_):
    if getattr(alerting, "now", False):
        die()


def freeze_if_alerting(*_):
    if getattr(alerting, "now", False):
        alerting.now = False
        transactions.alert_record = alert_record
        os.kill(os.getpid(), signal.SIGSTOP)


def die_if_holding(self):
    if any(scorer.holding for scorer in self._scorers.values()):
        die()


def die_if_written(self):
    if any(scorer.uncommitted for scorer in self._scorers.values()):
        self._producer.settle()
        die()


def die_before_chunks(producer, topic, *_):
    if ".checkpoints." in topic and getattr(alerting, "now", False):
        producer.settle()
        die()


def hang():
    supervised.STUCK_S, supervised.STOP_S = 3, 1
    hook(SourceScorer, "hold", before=lambda *_: threading.Event().wait())


def impatient():
    marks.HEARTBEAT_MS, intake.ROLLOUT_MS, live.STALLED_MS, marks.OPEN_TRANSACTION_MS = (
        500,
        2000,
        5000,
        10_000,
    )


POINTS = {
    "block scored": lambda: hook(scoring.ScorerLoop, "_write", before=die_if_holding),
    "block written": lambda: hook(scoring.ScorerLoop, "_write", after=die_if_written),
    "fenced": lambda: hook(CheckedProducer, "fence", after=die),
    "reading the checkpoint": lambda: hook(stored, "state_of", before=die),
    "alerts written": lambda: hook(CheckedProducer, "send", before=die_before_chunks),
    "chunks written": lambda: hook(transactions, "manifest_record", before=die_if_alerting),
    "manifest written": lambda: hook(client_patches, "commit_transaction", before=die_if_alerting),
    "committed": lambda: hook(CheckedProducer, "commit", after=die_if_alerting),
}
OTHERS = {
    "impatient": impatient,
    "frozen": lambda: hook(client_patches, "commit_transaction", before=freeze_if_alerting),
    "hung": hang,
}

if __name__ == "__main__":
    alert_record = transactions.alert_record
    hook(transactions, "alert_record", before=lambda _: setattr(alerting, "now", True))
    (POINTS | OTHERS)[sys.argv.pop(1)]()
    main()
