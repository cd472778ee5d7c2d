"""Messages that could not be scored: each is kept on a topic, and the log hears of them once a minute."""

import logging
import time

from stream.basics.messages import Messages
from stream.cluster.producer import CheckedProducer
from stream.pipeline.scoring.batch import Reject

log = logging.getLogger(__name__)

KEPT_BYTES = 64 << 10
MAX_PENDING = 5000
LOG_EVERY_S = 60


class DeadLetters:
    def __init__(self, topic: str, source_topic: str) -> None:
        self._topic, self._source_topic = topic, source_topic
        self._log_at, self._unlogged = 0.0, 0

    def send(self, producer: CheckedProducer, messages: Messages, rejects: list[Reject]) -> int:
        """One letter for each message, with the first monitor's reason. Returns how many."""
        letters = {reject.row: reject for reject in reversed(rejects)}
        for count, (row, reject) in enumerate(sorted(letters.items()), 1):
            value = messages.values[row] or b""
            origin = f"{self._source_topic}/{messages.partition}/{reject.offset}"
            facts = {
                "topic": self._source_topic,
                "partition": messages.partition,
                "offset": reject.offset,
                "size": len(value),
                "monitor": reject.monitor,
                "reason": reject.reason,
                "detail": reject.detail,
            }
            headers = [(name, str(fact).encode(errors="replace")) for name, fact in facts.items()]
            producer.send(self._topic, origin.encode(), value[:KEPT_BYTES], headers)
            if count % MAX_PENDING == 0:
                producer.settle()
        self._unlogged += len(letters)
        if time.monotonic() >= self._log_at:
            log.warning(
                "%s messages could not be scored and went to %s; the last, %s: %s",
                f"{self._unlogged:,}", self._topic, origin, reject.detail,
            )  # fmt: skip
            self._log_at, self._unlogged = time.monotonic() + LOG_EVERY_S, 0
        return len(letters)
