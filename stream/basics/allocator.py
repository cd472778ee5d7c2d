"""Keep freed memory for the next fetch: faulting it back in costs more than reading the fetch.

By default glibc returns each large buffer to the system, and CPython each 1 MiB arena of small objects.
"""

import ctypes
import gc
import platform

M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -2, -3, -8
SETTINGS = {M_TRIM_THRESHOLD: 256 << 20, M_TOP_PAD: 16 << 20, M_MMAP_THRESHOLD: 32 << 20, M_ARENA_MAX: 1}
SMALL_OBJECTS_MIB = 32
YOUNG_OBJECTS = 30_000  # so that decoded messages are freed before they are searched for cycles

_pins: list[bytes] = []


def keep_buffers() -> None:
    gc.set_threshold(YOUNG_OBJECTS)
    if platform.libc_ver()[0] == "glibc":
        for setting, value in SETTINGS.items():
            ctypes.CDLL(None).mallopt(setting, value)


def keep_small_objects() -> None:
    """An arena stays for as long as one object lives in it. This takes 25 ms: for long runs only."""
    _pins[:] = [bytes(479) for _ in range(2048 * SMALL_OBJECTS_MIB)][::1024]
