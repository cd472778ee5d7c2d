"""What a team would write in Driftwire's place: `consumers.py NAME BROKER TOPIC COUNT`.

Each takes the logit gap of COUNT messages, counts flags by minute and model, and prints how many it counted.
None keeps state or survives a crash.
"""

import sys
import tempfile
import uuid
from collections import Counter

THRESHOLD = 1.0
seen: Counter[tuple[int, str]] = Counter()
flags: Counter[tuple[int, str]] = Counter()


def gap(logits: list[float]) -> float:
    top = max(logits)
    return top - (sum(logits) - top) / (len(logits) - 1)


def plain(broker: str, topic: str, count: int) -> None:
    from kafka import KafkaConsumer
    from pydantic import BaseModel
    from river import drift, stats

    class Output(BaseModel):
        id: str
        model: str
        ts: int
        logits: list[float]

    consumer = KafkaConsumer(
        topic, bootstrap_servers=broker, group_id=uuid.uuid4().hex, auto_offset_reset="earliest"
    )
    quantile, adwin = stats.Quantile(0.05), drift.ADWIN()
    for _, record in zip(range(count), consumer, strict=False):
        output = Output.model_validate_json(record.value)
        score, key = gap(output.logits), (output.ts // 60_000, output.model)
        quantile.update(score)
        adwin.update(score)
        seen[key] += 1
        flags[key] += score < quantile.get()
    consumer.close()


def quix(broker: str, topic: str, count: int) -> None:
    from quixstreams import Application

    def tally(output: dict) -> None:
        key = output["ts"] // 60_000, output["model"]
        seen[key] += 1
        if gap(output["logits"]) < THRESHOLD:
            flags[key] += 1

    with tempfile.TemporaryDirectory() as state:
        app = Application(
            broker, consumer_group=uuid.uuid4().hex, auto_offset_reset="earliest", loglevel="WARNING",
            state_dir=state, consumer_extra_config=LIBRDKAFKA,
        )  # fmt: skip
        app.dataframe(app.topic(topic)).update(tally)
        app.run(count=count, collect=False)


# The default back-off of a second, once its queue is full, would leave a fast script waiting.
LIBRDKAFKA = {"check.crcs": True, "fetch.queue.backoff.ms": 10}


def batches(broker: str, topic: str, count: int):
    from confluent_kafka import Consumer

    settings = {"bootstrap.servers": broker, "group.id": uuid.uuid4().hex, "auto.offset.reset": "earliest"}
    consumer = Consumer(settings | LIBRDKAFKA)
    consumer.subscribe([topic])
    while count:
        if messages := consumer.consume(min(200, count), 1):
            count -= len(messages)
            yield messages
    consumer.close()


def tally_rows(keys: list[tuple[int, str]], rows) -> None:
    top = rows.max(axis=1)
    gaps = top - (rows.sum(axis=1) - top) / (rows.shape[1] - 1)
    seen.update(keys)
    flags.update(keys[index] for index in (gaps < THRESHOLD).nonzero()[0].tolist())


def batch(broker: str, topic: str, count: int) -> None:
    import numpy as np
    import orjson

    for messages in batches(broker, topic, count):
        outputs = [orjson.loads(message.value()) for message in messages]
        keys = [(output["ts"] // 60_000, output["model"]) for output in outputs]
        tally_rows(keys, np.array([output["logits"] for output in outputs]))


def tuned(broker: str, topic: str, count: int) -> None:
    import numpy as np
    import simdjson

    parse = simdjson.Parser().parse
    for messages in batches(broker, topic, count):
        keys, buffers = [], []
        for message in messages:
            output = parse(message.value())
            keys.append((output["ts"] // 60_000, output["model"]))
            buffers.append(output["logits"].as_buffer(of_type="d"))
            del output
        tally_rows(keys, np.frombuffer(b"".join(buffers)).reshape(len(keys), -1))


if __name__ == "__main__":
    name, broker, topic, count = sys.argv[1:]
    {"plain": plain, "quix": quix, "batch": batch, "tuned": tuned}[name](broker, topic, int(count))
    print(seen.total())
