"""Produce length-prefixed values from standard input: `fill.py BROKER TOPIC PARTITIONS BATCH`."""

import sys
import time

from confluent_kafka import Producer

broker, topic, partitions, batch = sys.argv[1:3] + [int(number) for number in sys.argv[3:]]
producer = Producer({"bootstrap.servers": broker, "batch.num.messages": batch, "linger.ms": 500, "acks": 1})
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
sys.exit(producer.flush(600))
