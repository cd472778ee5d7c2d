"""Where `driftwire forward` delivers alerts. URLs and headers are secrets: no error may quote them."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, HttpUrl, SecretStr, model_validator

from monitors.alert import Alert, Kind, Severity
from monitors.strict import Duration, Strict


def _listed(value: object) -> object:
    return [value] if isinstance(value, str | int | float) else value


def _http_url(url: SecretStr) -> SecretStr:
    try:
        return SecretStr(str(HttpUrl(url.get_secret_value())))
    except ValueError:
        raise ValueError("must be a URL that starts with http:// or https://") from None


def _header_value(value: SecretStr) -> SecretStr:
    text = value.get_secret_value().strip()  # a secret made from a file often ends in a newline
    if not (text.isascii() and text.isprintable()):
        raise ValueError("a header's value must be one line of ASCII")
    return SecretStr(text)


def _header_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]+", name):
        raise ValueError("a header's name has only letters, digits, - and _")
    return name


def _base_url(text: str) -> str:
    url = HttpUrl(_http_url(SecretStr(text)).get_secret_value())
    if url.username or url.password or url.query is not None or url.fragment is not None:
        raise ValueError("must have no login, ? or #, since alerts show it and add to it")
    return str(url).rstrip("/") + "/"


Url = Annotated[SecretStr, AfterValidator(_http_url)]
HeaderName = Annotated[str, AfterValidator(_header_name)]
HeaderValue = Annotated[SecretStr, AfterValidator(_header_value)]


class Route(Strict):
    monitor: Annotated[list[str], BeforeValidator(_listed)] = Field(
        [], description="Only these monitors; otherwise all."
    )
    kind: Annotated[list[Kind], BeforeValidator(_listed)] = Field(
        [], description="Only these kinds; otherwise all."
    )
    labels: dict[str, Annotated[list[str], BeforeValidator(_listed), Field(min_length=1)]] = Field(
        {}, description="Only monitors that have each of these `labels`, with its value or one in its list."
    )
    # A floor, since an exact `warning` would get an incident's start and, once it escalates, never its end.
    severity: Severity = Field("warning", description="The lowest severity to deliver.")

    def takes(self, alert: Alert) -> bool:
        return (
            (not self.monitor or alert.monitor in self.monitor)
            and (not self.kind or alert.kind in self.kind)
            and self.takes_labels(alert.labels)
            and self.severity in ("warning", alert.severity)
        )

    def takes_labels(self, labels: dict[str, str]) -> bool:
        return all(labels.get(name) in values for name, values in self.labels.items())


class ReceiverConfig(Strict):
    name: str = Field(
        pattern=r"^[A-Za-z0-9_-]{1,64}$", description="Names it in logs, metrics and its consumer group."
    )
    kind: Literal["alertmanager", "slack", "webhook"] = Field(description="What listens at `url`.")
    url: Annotated[list[Url], BeforeValidator(_listed)] = Field(
        min_length=1, description="The webhook's URL, or the base URL of each Alertmanager replica."
    )
    headers: dict[HeaderName, HeaderValue] = Field(
        {}, description="Sent with every request, such as `Authorization`."
    )
    route: Route = Field(Route(), description="Which alerts it gets; otherwise all.")
    remind_every: Duration | None = Field(
        None, ge=60_000, description="For Slack and webhooks: send an open incident again this often."
    )

    @model_validator(mode="after")
    def _fits_kind(self) -> Self:
        if self.remind_every and self.kind == "alertmanager":
            raise ValueError("Alertmanager reminds by its own repeat_interval; leave out remind_every")
        if len(self.url) > 1 and self.kind != "alertmanager":
            raise ValueError(f"a {self.kind} receiver has one url; add a receiver for each of the others")
        return self


class ForwardConfig(Strict):
    receivers: list[ReceiverConfig] = Field(min_length=1, description="Each is served on its own.")
    page_url: Annotated[str, AfterValidator(_base_url)] | None = Field(
        None,
        description="Where people reach a worker's live page. With it, Slack and Alertmanager link to each "
        "alert's incident.",
    )

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        names = [receiver.name for receiver in self.receivers]
        if repeated := {name for name in names if names.count(name) > 1}:
            raise ValueError(f"receivers need distinct names, and {min(repeated)!r} is used twice")
        return self

    def groups(self, deployment: str) -> dict[str, str]:
        """Each receiver's consumer group."""
        return {receiver.name: f"{deployment}.forward.{receiver.name}" for receiver in self.receivers}
