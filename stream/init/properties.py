"""A cluster's settings from a `client.properties`, as Kafka's own tools and librdkafka take them."""

import re
from pathlib import Path
from typing import Any

from stream.basics.errors import BadUsage

Properties = dict[str, str]
_ESCAPES = {"t": "\t", "n": "\n", "r": "\r", "f": "\f"}
_JAAS_OPTION = re.compile(r"""([\w.]+)\s*=\s*(?:"((?:\\.|[^"\\])*)"|'([^']*)'|([^\s;]+))""")
_TO_PEM = {
    "truststore": "keytool -list -rfc -keystore {} > ca.pem",
    "keystore": "openssl pkcs12 -in {} -out client.pem (for JKS, first keytool -importkeystore)",
}


def read_properties(path: Path) -> Properties:
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise BadUsage(f"cannot read {path}: {error.strerror}") from None
    uncommented = re.sub(r"^[ \t]*[#!].*\n?", "", text, flags=re.MULTILINE)
    joined = re.sub(r"\\\\|\\\n[ \t]*", lambda match: match[0] if match[0] == "\\\\" else "", uncommented)
    pairs = re.findall(r"^[ \t]*([^\s=:]+)[ \t]*[=:]?[ \t]*(.*?)[ \t]*$", joined, flags=re.MULTILINE)
    return {key: _unescaped(value) for key, value in pairs}


def kafka_settings(properties: Properties) -> dict[str, Any]:
    """The `kafka` section of a config, secrets included."""
    protocol = properties.get("security.protocol", "PLAINTEXT").upper()
    return _given(
        bootstrap_servers=properties.get("bootstrap.servers"),
        security_protocol=protocol if protocol != "PLAINTEXT" else None,
        tls=_tls(properties) if protocol.endswith("SSL") else None,
        sasl=_sasl(properties) if protocol.startswith("SASL") else None,
    )


def registry_settings(properties: Properties) -> dict[str, Any]:
    """The `schema_registry` section, secrets included."""
    login = _first(properties, "schema.registry.basic.auth.user.info", "basic.auth.user.info") or ""
    username, _, password = login.partition(":")
    return _given(
        url=properties.get("schema.registry.url", "").split(",")[0],
        username=username,
        password=password,
        token=properties.get("bearer.auth.token"),
        ca_file=_pem(properties.get("schema.registry.ssl.truststore.location"), "truststore"),
    )


def _tls(properties: Properties) -> dict[str, Any]:
    for key in ("ssl.truststore.certificates", "ssl.keystore.key"):
        if key in properties:
            raise BadUsage(
                f"save the PEM text of {key} in a file, and name it as {key.rsplit('.', 1)[0]}.location"
            )
    unchecked = properties.get("ssl.endpoint.identification.algorithm") in ("", "none")
    return _given(
        ca_file=_pem(_first(properties, "ssl.truststore.location", "ssl.ca.location"), "truststore"),
        cert_file=_pem(_first(properties, "ssl.keystore.location", "ssl.certificate.location"), "keystore"),
        key_file=_pem(properties.get("ssl.key.location"), "keystore"),
        key_password=properties.get("ssl.key.password"),
        check_hostname=False if unchecked else None,
    )


def _pem(location: str | None, store: str) -> str | None:
    if not location:
        return None
    try:
        is_pem = b"-----BEGIN" in Path(location).read_bytes()
    except OSError as error:
        raise BadUsage(f"cannot read the {store} {location}: {error.strerror}") from None
    if not is_pem:
        how = _TO_PEM[store].format(location)
        raise BadUsage(f"the {store} {location} is not PEM; convert it with `{how}`, and name the result")
    return str(Path(location).absolute())


def _sasl(properties: Properties) -> dict[str, Any]:
    options = _JAAS_OPTION.findall(properties.get("sasl.jaas.config", ""))
    found = properties | {key: _unescaped(double) or single or bare for key, double, single, bare in options}
    ids = ("sasl.oauthbearer.client.credentials.client.", "sasl.oauthbearer.client.", "oauth.client.")
    return _given(
        mechanism=(_first(found, "sasl.mechanism", "sasl.mechanisms") or "GSSAPI").upper(),
        username=_first(found, "username", "sasl.username", "clientId", *(f"{stem}id" for stem in ids)),
        password=_first(
            found, "password", "sasl.password", "clientSecret", *(f"{stem}secret" for stem in ids)
        ),
        token_url=_first(found, "sasl.oauthbearer.token.endpoint.url", "oauth.token.endpoint.uri"),
        scope=_first(found, "scope", "sasl.oauthbearer.scope", "oauth.scope"),
        extensions={k.removeprefix("extension_"): v for k, v in found.items() if k.startswith("extension_")},
    )


def _unescaped(text: str) -> str:
    def character(match: re.Match[str]) -> str:
        return chr(int(match[1][1:], 16)) if len(match[1]) > 1 else _ESCAPES.get(match[1], match[1])

    return re.sub(r"\\(u[0-9a-fA-F]{4}|.)", character, text)


def _first(properties: Properties, *keys: str) -> str | None:
    return next((properties[key] for key in keys if properties.get(key)), None)


def _given(**settings: Any) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if value or value is False}
