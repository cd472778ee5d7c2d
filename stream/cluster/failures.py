"""kafka-python's errors as one line that names the cause."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from kafka import errors

from stream.basics.errors import Failure, Unavailable
from stream.cluster.client_patches import REFUSALS, TIMEOUTS, connection_failures

SEE_REQUIREMENTS = "`driftwire check --requirements` lists what this config needs"
HINTS = {
    "ECONNREFUSED": "nothing listens there: check kafka.bootstrap_servers",
    "CERTIFICATE_VERIFY_FAILED": "check kafka.tls.ca_file, and that the certificate names this host",
    "ALERT": "it wants a client certificate that it trusts: check kafka.tls.cert_file",
    "Handshake failed": "it may not speak TLS: check kafka.security_protocol",
    "frame length": "it may expect TLS: check kafka.security_protocol",
    "ILLEGAL_SASL_STATE": "it expects no login: check kafka.security_protocol",
    "no answer": "check the address, the network and kafka.security_protocol",
    "hung up": "check kafka.security_protocol, and kafka.tls.cert_file if it wants a client certificate",
}


@contextmanager
def explained(client: Any = None) -> Iterator[None]:
    try:
        yield
    except errors.KafkaError as error:
        raise failure_of(error, client) from None


def failure_of(error: BaseException, client: Any = None) -> Failure:
    if isinstance(error, Failure):
        return error
    if isinstance(error, errors.AuthorizationError):
        return Failure(f"Kafka refused access to {_resource(error)}; {SEE_REQUIREMENTS}")
    if isinstance(error, errors.InvalidSessionTimeoutError):
        return Failure(
            f"Kafka refused a session timeout of {_text(error)}; set kafka.session_timeout between the "
            "brokers' group.min.session.timeout.ms and group.max.session.timeout.ms"
        )
    if isinstance(error, errors.UnsupportedVersionError):
        return Failure(f"Kafka lacks something that Driftwire needs ({_text(error)}); see docs/clusters.md")
    address, cause = next(iter(connection_failures(client).items() if client else ()), ("", error))
    place, text = f"Kafka at {address}" if address else "Kafka", _text(cause)
    if isinstance(cause, REFUSALS):
        return Failure(f"{place} refused the login ({text}); check kafka.sasl")
    if address:
        hint = next((f"; {hint}" for sign, hint in HINTS.items() if sign in text), "")
        return Unavailable(f"cannot connect to {place}: {text}{hint}")
    if isinstance(error, TIMEOUTS):
        return Unavailable(
            f"a request to Kafka timed out ({text}); if it is only slow, raise kafka.request_timeout"
        )
    return Unavailable(f"{type(error).__name__} from Kafka: {text}".rstrip(": "))


def _resource(error: BaseException) -> str:
    kind = type(error).__name__.removesuffix("AuthorizationFailedError").lower().replace("alid", "al id")
    names = error.args[0] if error.args else ""
    return f"{kind} {', '.join(sorted(names)) if isinstance(names, set) else names}".strip()


def _text(error: BaseException) -> str:
    while error.args and isinstance(error.args[0], BaseException):
        error = error.args[0]
    if isinstance(error, OSError):
        return error.strerror or str(error)
    if error.args:
        return " ".join(str(error.args[0]).split())[:300]
    return getattr(error, "message", None) or "no answer"  # a broker's own errors have a message
