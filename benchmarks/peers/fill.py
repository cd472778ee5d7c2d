"""Produce length-prefixed values from standard input.

    fill.py BROKER TOPIC PARTITIONS BATCH PER_SECOND CODEC

At a rate it lingers 5 ms, as producers do by default. A rate of 0 is as fast as it can.
"""

import sys
import time

from confluent_kafka import Producer

broker, topic, partitions, batch, per_second = sys.argv[1:3] + [int(number) for number in sys.argv[3:6]]
settings = {"batch.num.messages": batch, "linger.ms": 5 if per_second else 500, "acks": 1}
settings["compression.type"] = sys.argv[6]
producer, started = Producer({"bootstrap.servers": broker, **settings}), time.monotonic()
read, index, start_ms = sys.stdin.buffer.read, 0, round(time.time() * 1000) - 86_400_000
while size := read(4):
    value = read(int.from_bytes(size))
    while True:
        try:
            producer.produce(topic, value, partition=index % partitions, timestamp=start_ms + index)
            break
        except BufferError:
            producer.poll(0.05)
    index += 1
    if per_second and (early_s := index / per_second - (time.monotonic() - started)) > 0:
        producer.poll(0)
        time.sleep(max(early_s, 0.002))
sys.exit(producer.flush(600))
