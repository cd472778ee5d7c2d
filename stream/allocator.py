"""Keep freed buffers for the next fetch.

By default glibc returns each large buffer to the system, and faulting it back in costs more than reading it.
"""

import ctypes
import platform

M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -2, -3, -8
SETTINGS = {M_TRIM_THRESHOLD: 64 << 20, M_TOP_PAD: 16 << 20, M_MMAP_THRESHOLD: 32 << 20, M_ARENA_MAX: 1}


def keep_buffers() -> None:
    if platform.libc_ver()[0] == "glibc":
        for setting, value in SETTINGS.items():
            ctypes.CDLL(None).mallopt(setting, value)
