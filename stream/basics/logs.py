"""Logs on standard error, one line each, as text or JSON."""

import json
import logging
from datetime import UTC, datetime


class _Lines(logging.Formatter):
    def __init__(self, *, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        level, message = record.levelname.lower(), record.getMessage()
        trace = self.formatException(record.exc_info) if record.exc_info else ""
        if self._as_json:
            return json.dumps(
                {"time": time, "level": level, "message": message} | ({"trace": trace} if trace else {})
            )
        # Text from events can start no line of its own, and can send the terminal no commands.
        message = "".join(c if c.isprintable() else repr(c)[1:-1] for c in message)
        return f"{time} {level:7} {message}\n{trace}".rstrip()


def configure(log_format: str = "text", *, level: int = logging.INFO) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Lines(as_json=log_format == "json"))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("stream").setLevel(level)
