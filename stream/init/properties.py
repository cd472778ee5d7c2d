"""A cluster's settings from a `client.properties`, as Kafka's own tools and librdkafka take them."""

import re
from collections import defaultdict
from itertools import chain
from pathlib import Path
from typing import Any

from stream.basics.errors import BadUsage
from stream.config.kafka import LONGEST_REQUEST_MS, KafkaConfig

Properties = dict[str, str]
_ESCAPES = {"t": "\t", "n": "\n", "r": "\r", "f": "\f"}
_JAAS_OPTION = re.compile(r"""([\w.]+)\s*=\s*(?:"((?:\\.|[^"\\])*)"|'([^']*)'|([^\s;]+))""")
_TO_PEM = {
    "truststore": "keytool -list -rfc -keystore {} > ca.pem",
    "keystore": "openssl pkcs12 -in {} -out client.pem (for JKS, first keytool -importkeystore)",
}
_CLIENT = ("sasl.oauthbearer.client.credentials.client.", "sasl.oauthbearer.client.", "oauth.client.")
_SASL_KEYS = {  # each setting as Java, librdkafka and Strimzi spell it
    "mechanism": ("sasl.mechanism", "sasl.mechanisms"),
    "username": ("username", "sasl.username", "clientId", *(f"{stem}id" for stem in _CLIENT)),
    "password": ("password", "sasl.password", "clientSecret", *(f"{stem}secret" for stem in _CLIENT)),
    "token_url": ("sasl.oauthbearer.token.endpoint.url", "oauth.token.endpoint.uri"),
    "scope": ("scope", "sasl.oauthbearer.scope", "oauth.scope"),
    "aws_profile": ("awsProfileName",),
}
_EXTENSIONS = "sasl.oauthbearer.extensions"
_EXTENSION = re.compile(r"(?:extension_|oauth\.sasl\.extension\.)(.+)")
_CLASS_KEYS = ("sasl.login.callback.handler.class", "sasl.client.callback.handler.class")
_AWS_CLASSES = "software.amazon.msk.auth.iam."
_KNOWN_CLASSES = (_AWS_CLASSES, "org.apache.kafka.", "io.strimzi.kafka.oauth.")
# Settings that change when or how a client logs in, but not as whom; and those that say what Driftwire does.
_HARMLESS = re.compile(
    r"(sasl\.login\.(connect|read|refresh|retry)\..*|oauth\.(connect|read)\.timeout\.seconds"
    r"|sasl\.kerberos\..*|aws(DebugCreds|MaxRetries|MaxBackOffTimeMs))=.*"
    r"|(serviceName|sasl\.enabled\.mechanisms|sasl\.mechanism\..*|.*\.claim(\.name)?)=.*"
    r"|sasl\.oauthbearer\.(method=oidc|grant\.type=client_credentials)|tokenauth=false",
    re.IGNORECASE,
)
_REGISTRY = "schema.registry."
_REGISTRY_LOGIN = re.compile(  # by OAuth or a client certificate
    r"(schema\.registry\.)?bearer\.auth\.(?!token$|credentials\.source$).*|schema\.registry\.ssl\.key.*"
)
_PEM_TEXTS = {  # and the setting that names a file instead
    "ssl.truststore.certificates": "ssl.truststore.location",
    "ssl.keystore.key": "ssl.keystore.location",
    **{f"ssl.{part}.pem": f"ssl.{part}.location" for part in ("ca", "certificate", "key")},
}
_LEAVE_OUT = "Driftwire has no such setting: leave it out if the login works without it"
_INSTEAD = {
    "awsRoleArn": "put it as role_arn in a profile of ~/.aws/config, and name that profile as awsProfileName",
    "ssl.truststore.location": "the token endpoint's CA belongs in the brokers' own truststore file",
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
        request_timeout=_request_timeout(properties.get("request.timeout.ms", "")),
    )


def _request_timeout(text: str) -> str | None:
    """Only a longer one is carried over: it is what a service such as Event Hubs asks for."""
    if text.isdecimal() and int(text) > KafkaConfig().request_timeout:
        return f"{min(int(text), LONGEST_REQUEST_MS)}ms"
    return None


def registry_settings(properties: Properties) -> dict[str, Any]:
    """The `schema_registry` section, secrets included."""
    own = properties | {
        key.removeprefix(_REGISTRY): v for key, v in properties.items() if key.startswith(_REGISTRY)
    }
    for key in properties:
        if _REGISTRY_LOGIN.fullmatch(key) and properties[key]:
            raise _cannot_carry(key)
    login = own.get("basic.auth.user.info", "")
    if own.get("basic.auth.credentials.source") == "SASL_INHERIT":
        login = "{username}:{password}".format_map(defaultdict(str, _sasl(properties)))
    username, _, password = login.partition(":")
    return _given(
        url=properties.get("schema.registry.url", "").split(",")[0],
        username=username,
        password=password,
        token=own.get("bearer.auth.token"),
        ca_file=_pem(properties.get("schema.registry.ssl.truststore.location"), "truststore"),
    )


def _tls(properties: Properties) -> dict[str, Any]:
    for key, instead in _PEM_TEXTS.items():
        if key in properties:
            raise BadUsage(f"save the PEM text of {key} in a file, and name it as {instead}")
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
    jaas = properties.get("sasl.jaas.config", "")
    found = {key: value for key, value in properties.items() if key.startswith(("sasl.", "oauth."))}
    found |= {
        key: _unescaped(double) or single or bare for key, double, single, bare in _JAAS_OPTION.findall(jaas)
    }
    sasl = {setting: _first(found, *keys) for setting, keys in _SASL_KEYS.items()}
    # MSK's IAM login can also travel as OAUTHBEARER, on the same port.
    is_iam = any(_AWS_CLASSES in found.get(key, "") for key in _CLASS_KEYS)
    mechanism = "AWS_MSK_IAM" if is_iam else (sasl["mechanism"] or "GSSAPI").upper()
    if mechanism != "GSSAPI":  # which the config refuses by name
        _refuse_the_rest(found)
    return _given(**sasl | {"mechanism": mechanism, "extensions": _extensions(found)})


def _extensions(found: Properties) -> dict[str, str]:
    listed = [pair.partition("=") for pair in found.get(_EXTENSIONS, "").split(",") if pair.strip()]
    named = {match[1]: value for key, value in found.items() if (match := _EXTENSION.fullmatch(key))}
    return {name.strip(): value.strip() for name, _, value in listed} | named


def _refuse_the_rest(found: Properties) -> None:
    """Leaving out a setting of the login could make it another's, or fail far from its cause."""
    carried = {_EXTENSIONS, "sasl.jaas.config", *chain(*_SASL_KEYS.values())}
    for key, value in found.items():
        if key in _CLASS_KEYS:
            known = value.startswith(_KNOWN_CLASSES)
        else:
            known = key in carried or bool(_EXTENSION.fullmatch(key) or _HARMLESS.fullmatch(f"{key}={value}"))
        if value and not known:
            raise _cannot_carry(key)


def _cannot_carry(key: str) -> BadUsage:
    return BadUsage(f"cannot carry over the login setting {key}; {_INSTEAD.get(key, _LEAVE_OUT)}")


def _unescaped(text: str) -> str:
    def character(match: re.Match[str]) -> str:
        return chr(int(match[1][1:], 16)) if len(match[1]) > 1 else _ESCAPES.get(match[1], match[1])

    return re.sub(r"\\(u[0-9a-fA-F]{4}|.)", character, text)


def _first(properties: Properties, *keys: str) -> str | None:
    return next((properties[key] for key in keys if properties.get(key)), None)


def _given(**settings: Any) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if value or value is False}
