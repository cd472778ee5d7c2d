"""Threads that compute take turns.

NumPy lets go of the interpreter's lock in nearly every call, so two busy threads would hand it back and forth
thousands of times a second. That costs a tenth of a worker's CPU, and gains almost nothing.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

PATIENCE_S = 0.5

_lock = threading.Lock()


@contextmanager
def turn() -> Iterator[None]:
    """Only speed depends on it. A thread that overstays, as on a slow registry, is left with the old lock."""
    global _lock
    if not (lock := _lock).acquire(timeout=PATIENCE_S):
        (lock := threading.Lock()).acquire()
        _lock = lock
    try:
        yield
    finally:
        lock.release()
