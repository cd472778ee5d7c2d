"""What a supervised thread waits out, and what ends its process."""

import threading
from contextlib import contextmanager

import pytest

from stream.basics.errors import Failure, Unavailable
from stream.service import supervised
from stream.service.supervised import BeginAgain, Supervisor, ThreadHealth


def attempts(errors, **options):
    """Raise each error in turn, then stop. Returns what each attempt found of its thread's health."""
    health, stop, seen, open_clients = ThreadHealth(), threading.Event(), [], []

    @contextmanager
    def client():
        open_clients.append(1)
        try:
            yield
        finally:
            open_clients.pop()

    def work(thread):
        assert open_clients == []
        thread.keep(client())
        seen.append(health.unready().get("reader"))
        if errors:
            raise errors.pop(0)
        stop.set()

    supervisor = Supervisor(health, stop)
    supervisor.add("reader", work, **options)
    supervisor.run(ready="")
    return seen


@pytest.fixture(autouse=True)
def no_waits(monkeypatch):
    monkeypatch.setattr(supervised, "RETRY_S", 0)
    monkeypatch.setattr(supervised, "AFTER_BUG_S", 0)


def test_work_begins_again_with_new_clients_and_its_trouble_is_known():
    assert attempts([BeginAgain("grew"), Unavailable("away")]) == ["starting", "starting", "away"]


@pytest.mark.parametrize("error", [Failure("refused"), KeyError("bug")])
def test_any_other_error_ends_the_process(error):
    with pytest.raises(type(error)):
        attempts([error])


def test_a_thread_may_wait_out_every_error_and_shows_no_internals():
    seen = attempts([Failure("refused"), KeyError("s3cret")], waits_out=Exception)
    assert seen == ["starting", "refused", "an internal error, whose cause is in the log"]
