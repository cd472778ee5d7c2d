"""The bytes of alerts and windows on seeded streams, so that no change to them goes unnoticed.

After a change that is meant to alter them, run `python -m tests.monitors.test_pinned`, read the diff, and say
in the commit what changed.
"""

import hashlib
from pathlib import Path

import pytest

from tests.monitors.test_properties import CASES, in_one_batch

FOLDER = Path(__file__).with_name("pinned")


def text(case):
    """Each alert, and then one digest of all the windows."""
    outcome = in_one_batch(case, 0)
    windows = hashlib.sha256(b"\n".join(outcome["windows"])).hexdigest()
    return "\n".join([*outcome["alerts"], f'{{"windows":"{windows}"}}', ""])


@pytest.mark.parametrize("case", CASES)
def test_alerts_and_windows_keep_their_bytes(case):
    assert text(case).splitlines() == (FOLDER / f"{case}.jsonl").read_text().splitlines()


if __name__ == "__main__":
    for name in CASES:
        (FOLDER / f"{name}.jsonl").write_text(text(name))
