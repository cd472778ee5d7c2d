"""TLS and SASL settings, as kafka-python takes them."""

import ssl
import time
from pathlib import Path
from typing import Any

from kafka.net.sasl.oauth import AbstractTokenProvider

from stream.basics.errors import BadUsage, Failure
from stream.config.kafka import KafkaConfig, Sasl, Tls


def security_settings(kafka: KafkaConfig) -> dict[str, Any]:
    settings: dict[str, Any] = {"security_protocol": kafka.security_protocol}
    if kafka.security_protocol.endswith("SSL"):
        settings["ssl_context"] = _tls_context(kafka.tls or Tls())
    if sasl := kafka.sasl:
        settings["sasl_mechanism"] = sasl.mechanism
        if sasl.mechanism == "OAUTHBEARER":
            settings["sasl_oauth_token_provider"] = ClientCredentials(sasl, kafka.tls or Tls())
        elif sasl.mechanism == "AWS_MSK_IAM":
            from stream.cluster.aws import iam_settings

            settings |= iam_settings(sasl.aws_profile)
        elif sasl.password:
            settings |= {
                "sasl_plain_username": sasl.username,
                "sasl_plain_password": sasl.password.get_secret_value(),
            }
    return settings


def _tls_context(tls: Tls) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = tls.check_hostname
    if tls.ca_file:
        _trust(context, tls.ca_file)
    else:
        context.load_default_certs()
    try:
        if tls.cert_file:
            password = tls.key_password.get_secret_value() if tls.key_password else ""
            context.load_cert_chain(tls.cert_file, tls.key_file, password)
    except OSError as error:
        raise BadUsage(
            f"kafka.tls: cannot read {tls.cert_file} and its key as PEM ({error.strerror}); "
            "check cert_file, key_file and key_password"
        ) from None
    return context


def _trust(context: ssl.SSLContext, ca_file: Path) -> None:
    try:
        context.load_verify_locations(ca_file)
    except OSError as error:
        raise BadUsage(f"kafka.tls.ca_file: cannot read {ca_file} as PEM: {error.strerror}") from None


class ClientCredentials(AbstractTokenProvider):  # type: ignore[misc]
    """Tokens from OAuth's client credentials grant, each kept for half its life."""

    def __init__(self, sasl: Sasl, tls: Tls) -> None:
        import httpx

        self._sasl = sasl
        self._trusted = httpx.create_ssl_context()  # the endpoint may be public where the brokers are not
        self._trusted.load_default_certs()
        if tls.ca_file:
            _trust(self._trusted, tls.ca_file)
        self._token, self._renew_at = "", 0.0

    def token(self) -> str:
        if time.monotonic() >= self._renew_at:
            self._token, life_s = self._request()
            self._renew_at = time.monotonic() + life_s / 2
        return self._token

    def extensions(self) -> dict[str, str]:
        return self._sasl.extensions

    def _request(self) -> tuple[str, float]:
        import httpx

        sasl = self._sasl
        assert sasl.token_url and sasl.username and sasl.password  # noqa: PT018
        form = {"grant_type": "client_credentials"} | ({"scope": sasl.scope} if sasl.scope else {})
        try:
            login = sasl.username, sasl.password.get_secret_value()
            response = httpx.post(sasl.token_url, data=form, auth=login, verify=self._trusted)
            if response.is_error:
                raise Failure(f"the OAuth token endpoint answered {response.status_code}")
            grant = response.json()
            return grant["access_token"], float(grant.get("expires_in", 60))
        except httpx.ConnectError as error:
            raise Failure(f"the OAuth token endpoint cannot be reached ({error})") from None
        except (httpx.HTTPError, httpx.InvalidURL, ValueError, KeyError) as error:
            raise Failure(f"the OAuth token endpoint gave no token ({type(error).__name__})") from None
