"""A login in a `client.properties` is carried over whole, or refused by name."""

import pytest

from stream.basics.errors import BadUsage
from stream.config.kafka import KafkaConfig
from stream.init.properties import kafka_settings, registry_settings

IAM = "software.amazon.msk.auth.iam"
OAUTH = {
    "sasl.mechanism": "OAUTHBEARER",
    "sasl.oauthbearer.token.endpoint.url": "https://id.example/token",
    "sasl.oauthbearer.client.id": "app",
    "sasl.oauthbearer.client.secret": "s3cret",
}


def jaas(options):
    return {"sasl.jaas.config": f"some.LoginModule required {options};"}


def config(properties):
    return KafkaConfig(**kafka_settings({"security.protocol": "SASL_SSL", **properties}))


@pytest.mark.parametrize(
    "spelling",
    [
        {"sasl.oauthbearer.extensions": "logicalCluster=lkc-1, pool=a=b", "sasl.oauthbearer.method": "OIDC"},
        jaas("extension_logicalCluster='lkc-1' extension_pool=\"a=b\"") | {"sasl.login.read.timeout.ms": "9"},
        jaas('oauth.sasl.extension.logicalCluster="lkc-1" oauth.sasl.extension.pool="a=b"'),
    ],
)
def test_oauth_extensions_are_carried_over_in_every_spelling(spelling):
    assert config(OAUTH | spelling).sasl.extensions == {"logicalCluster": "lkc-1", "pool": "a=b"}


@pytest.mark.parametrize(
    "login",
    [
        {"sasl.mechanism": "AWS_MSK_IAM", "sasl.client.callback.handler.class": f"{IAM}.Handler"},
        {"sasl.mechanism": "OAUTHBEARER", "sasl.login.callback.handler.class": f"{IAM}.OAuthHandler"},
    ],
)
def test_an_iam_login_keeps_its_profile(login):
    sasl = config(login | jaas('awsProfileName="ml" awsDebugCreds=true')).sasl
    assert (sasl.mechanism, sasl.aws_profile) == ("AWS_MSK_IAM", "ml")


@pytest.mark.parametrize(
    ("properties", "refusal"),
    [
        (
            {"sasl.mechanism": "AWS_MSK_IAM"} | jaas('awsRoleArn="arn:aws:iam::1:role/s3cret"'),
            "awsRoleArn; put",
        ),
        (OAUTH | {"ssl.key.pem": "s3cret"}, "ssl.key.pem in a file, and name it as ssl.key.location"),
        (OAUTH | jaas('oauth.audience="s3cret"'), "oauth.audience"),
        (OAUTH | {"sasl.oauthbearer.grant.type": "jwt-bearer"}, "sasl.oauthbearer.grant.type"),
        (OAUTH | {"sasl.login.callback.handler.class": "com.example.Own"}, "callback.handler.class"),
        (
            {"sasl.mechanism": "SCRAM-SHA-256"} | jaas("username=a password=s3cret tokenauth=true"),
            "tokenauth",
        ),
    ],
)
def test_any_other_setting_of_the_login_is_refused_by_name(properties, refusal):
    with pytest.raises(BadUsage, match=refusal) as error:
        config(properties)
    assert "s3cret" not in str(error.value)


def test_a_registrys_login_is_carried_over_or_refused_by_name():
    url = {"schema.registry.url": "https://registry.example"}
    login = {"sasl.mechanism": "PLAIN"} | jaas('serviceName="kafka" username="app" password="a:b"')
    inherited = registry_settings(url | login | {"basic.auth.credentials.source": "SASL_INHERIT"})
    assert (inherited["username"], inherited["password"]) == ("app", "a:b")
    assert registry_settings(url | {"schema.registry.bearer.auth.token": "t"})["token"] == "t"
    for key in ("bearer.auth.client.id", "schema.registry.ssl.keystore.location"):
        with pytest.raises(BadUsage, match=key):
            registry_settings(url | {key: "x"})


def test_a_longer_request_timeout_is_carried_over():
    timeouts = [
        config(OAUTH | {"request.timeout.ms": ms}).request_timeout for ms in ("50", "30000", "900000")
    ]
    assert timeouts == [15_000, 30_000, 60_000]
