"""One URL that takes alerts, and when it may be tried next.

The URL and headers are secrets. An error's text or a reply's body may quote them, so neither is logged.
"""

import logging
import random
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Literal

import httpx
from pydantic import SecretStr

from stream.basics.errors import BadUsage

log = logging.getLogger(__name__)

Outcome = Literal["delivered", "refused", "later"]

TIMEOUT_S = 10.0
FIRST_BACKOFF_S = 0.5
LONGEST_BACKOFF_S = 30.0
LONGEST_RETRY_AFTER_S = 3600.0
# These blame the one alert. Any other failure, a revoked token or a wrong URL too, would befall every alert,
# so those wait for the repair.
REFUSALS = {400, 409, 413, 422}


class Endpoint:
    def __init__(self, name: str, url: str, headers: Mapping[str, SecretStr], *, gap_s: float = 0) -> None:
        for chatty in ("httpx", "httpcore"):  # they log URLs and headers
            logging.getLogger(chatty).setLevel(logging.WARNING)
        self.name = name
        self.problem: str | None = None
        self.failures = 0
        self._url = url
        self._gap_s = gap_s
        self._backoff_s = FIRST_BACKOFF_S
        self._ready_s = 0.0
        try:
            self._client = httpx.Client(timeout=TIMEOUT_S, headers={"Content-Type": "application/json"})
        except OSError as error:
            raise BadUsage(f"cannot load the trusted CAs ({error.strerror}); check SSL_CERT_FILE") from None
        self._client.headers.update({key: value.get_secret_value() for key, value in headers.items()})

    def post(self, body: bytes, headers: Mapping[str, str] | None = None) -> Outcome:
        """Try once. While a back-off lasts, the answer is `later` at once."""
        if time.monotonic() < self._ready_s:
            return "later"
        try:
            with self._client.stream("POST", self._url, content=body, headers=headers) as reply:
                return self._outcome_of(reply)
        except httpx.ConnectError as error:  # the system's own words, such as "Connection refused"
            return self._back_off(f"cannot connect: {error}")
        except httpx.HTTPError as error:
            return self._back_off(f"no reply: {type(error).__name__}")

    def _outcome_of(self, reply: httpx.Response) -> Outcome:
        status = f"HTTP {reply.status_code} {httpx.codes.get_reason_phrase(reply.status_code)}"
        if not reply.is_success and reply.status_code not in REFUSALS:
            return self._back_off(status, retry_after_s(reply.headers.get("Retry-After", ""), time.time()))
        if self.problem:
            log.info("%s answers again", self.name)
        self.problem, self._backoff_s = None, FIRST_BACKOFF_S
        self._ready_s = time.monotonic() + self._gap_s
        if reply.is_success:
            return "delivered"
        log.warning("%s: %s", self.name, status)
        return "refused"

    def _back_off(self, problem: str, at_least_s: float = 0) -> Outcome:
        if problem != self.problem:
            log.warning("%s: %s; its alerts wait, and are tried again", self.name, problem)
        self.problem = problem
        self.failures += 1
        self._ready_s = time.monotonic() + max(at_least_s, self._backoff_s * random.uniform(0.8, 1))
        self._backoff_s = min(2 * self._backoff_s, LONGEST_BACKOFF_S)
        return "later"


def retry_after_s(header: str, now_s: float) -> float:
    """The wait that a Retry-After header asks for, in seconds or as a date.

    >>> [retry_after_s(text, 0) for text in ("7", "Thu, 01 Jan 1970 00:01:00 GMT", "", "1e9")]
    [7.0, 60.0, 0.0, 3600.0]
    """
    wait_s = 0.0
    with suppress(ValueError):
        wait_s = float(header)
    with suppress(ValueError):
        wait_s = parsedate_to_datetime(header).timestamp() - now_s
    return min(LONGEST_RETRY_AFTER_S, max(0.0, wait_s))
