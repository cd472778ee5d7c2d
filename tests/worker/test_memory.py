"""A worker under the manifest's memory limit, given the largest legal messages and a batch that is not."""

import json
import re
import resource
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.live import create_topic, produce, values, worker
from tests.worker.deployment import Deployment

ROWS, MESSAGES = 1_250_000, 4


def cap():
    resource.setrlimit(resource.RLIMIT_DATA, (1 << 30,) * 2)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux caps a process's data")
def test_huge_messages_are_judged_and_larger_ones_refused_in_under_500_mb(broker, name, tmp_path):
    create_topic(broker, f"{name}-outputs", 3, max_message_bytes=20 << 20)
    monitor = {"name": "classifier", "fields": {"logits": "logits", "id": "id"}}
    deployment = Deployment(
        broker, name, tmp_path, partitions=0, monitors=[monitor], kafka={"start": "earliest"}
    )
    rows = json.dumps(np.random.default_rng(0).uniform(1, 9, (ROWS // 100, 2)).round(1).tolist())[1:-1]
    message = (
        json.dumps({"id": "x" * 128, "logits": []}).replace("[]", f"[{','.join([rows] * 100)}]").encode()
    )
    records = [{"value": message, "partition": number % 3} for number in range(MESSAGES)]
    records.append({"value": bytes(500 << 20), "partition": 1})
    produce(broker, deployment.topic, records, compression_type="zstd", max_request_size=1 << 30)
    with worker(deployment.path, preexec_fn=cap) as process:
        deployment.catch_up(MESSAGES * ROWS + 1)
        peak_kib = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1])
    assert peak_kib * 1024 < 500e6
    assert len(values(broker, deployment.config.dead_letters_topic)) == 1
