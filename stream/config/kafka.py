"""How to reach the cluster."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from monitors.strict import Duration, Strict

LONGEST_REQUEST_MS = 60_000  # well within the two minutes after which a thread counts as hung


def _split(servers: object) -> object:
    return [server.strip() for server in servers.split(",")] if isinstance(servers, str) else servers


def _host_and_port(server: str) -> str:
    match = re.fullmatch(r"(?:[\w.-]+|\[[0-9a-fA-F:]+\])(?::([0-9]{1,5}))?", server)
    if not match or int(match[1] or 0) > 65535:
        raise ValueError("a server is host:port, such as localhost:9092, with no scheme or login before it")
    return server


Server = Annotated[str, AfterValidator(_host_and_port)]


class Tls(Strict):
    ca_file: Path | None = Field(
        None,
        description="PEM file of trusted CAs; otherwise the system's. OAuth's endpoint may use either.",
    )
    cert_file: Path | None = Field(None, description="PEM client certificate, for mutual TLS.")
    key_file: Path | None = Field(None, description="Its PEM key, if not in the same file.")
    key_password: SecretStr | None = Field(None, description="For an encrypted key.")
    check_hostname: bool = Field(True, description="Whether the certificate must name the broker's host.")


class Sasl(Strict):
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"] = Field(
        description="`AWS_MSK_IAM` takes its credentials as AWS's own tools do, and needs the `msk` extra."
    )
    username: str | None = Field(None, description="With OAUTHBEARER, the client id.")
    password: SecretStr | None = Field(None, description="With OAUTHBEARER, the client secret.")
    token_url: str | None = Field(None, description="The OAuth token endpoint.")
    scope: str | None = Field(None, description="The OAuth scope.")
    extensions: dict[str, str] = Field({}, description="OAuth SASL extensions, such as `logicalCluster`.")
    aws_profile: str | None = Field(
        None, description="With AWS_MSK_IAM, a profile of AWS's config files, which may assume a role."
    )

    @model_validator(mode="after")
    def _complete(self) -> Self:
        needed = {"AWS_MSK_IAM": [], "OAUTHBEARER": ["username", "password", "token_url"]}
        for key in needed.get(self.mechanism, ["username", "password"]):
            if getattr(self, key) is None:
                raise ValueError(f"mechanism {self.mechanism} needs {key}")
        if self.aws_profile and self.mechanism != "AWS_MSK_IAM":
            raise ValueError("aws_profile needs mechanism AWS_MSK_IAM")
        return self


class KafkaConfig(Strict):
    bootstrap_servers: Annotated[list[Server], BeforeValidator(_split)] = Field(
        ["localhost:9092"], min_length=1, description="`host:port`, as a list or separated by commas."
    )
    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = Field(
        "PLAINTEXT", description="As in Kafka's own clients."
    )
    tls: Tls | None = None
    sasl: Sasl | None = None
    session_timeout: Duration | None = Field(
        None,
        ge=3000,
        le=300_000,
        description="After this long without a heartbeat, another process takes over a dead one's work. "
        "Otherwise 8s, or more if the brokers' `group.min.session.timeout.ms` demands it.",
    )
    request_timeout: Duration = Field(
        15_000,
        ge=3000,
        le=LONGEST_REQUEST_MS,
        description="How long to wait for a broker's answer. Waits to connect and to commit grow with it.",
    )
    start: Literal["latest", "earliest"] = Field("latest", description="Where a new deployment starts.")

    @model_validator(mode="after")
    def _protocol_fits(self) -> Self:
        if self.security_protocol.startswith("SASL") != (self.sasl is not None):
            raise ValueError("a sasl section and security_protocol SASL_SSL or SASL_PLAINTEXT go together")
        mechanism = self.sasl and self.sasl.mechanism
        if mechanism == "AWS_MSK_IAM" and self.security_protocol != "SASL_SSL":
            raise ValueError("mechanism AWS_MSK_IAM needs security_protocol SASL_SSL")
        if self.tls and not self.security_protocol.endswith("SSL") and mechanism != "OAUTHBEARER":
            raise ValueError("a tls section needs security_protocol SSL or SASL_SSL")
        return self
