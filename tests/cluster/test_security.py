"""TLS, SASL and ACLs against a real broker that has its authorizer on."""

import base64
import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from kafka.admin import (
    ACL,
    ACLFilter,
    ACLOperation,
    ACLPermissionType,
    ResourcePattern,
    ResourceType,
    ScramMechanism,
    UserScramCredentialUpsertion,
)  # fmt: skip

from stream.basics.errors import Failure
from stream.cluster import clients
from stream.cluster.consumer import SharedConsumer
from stream.cluster.local import free_ports
from stream.cluster.security import ClientCredentials
from stream.config.kafka import KafkaConfig, Tls
from tests.cluster.conftest import PASSWORD, server_context
from tests.cluster.test_consumer import fill, values_until
from tests.live import create_topic, driftwire, eventually, local_broker, worker
from tests.worker.deployment import INCIDENT, WARM_UP, Deployment

MODULES = "org.apache.kafka.common.security"


@pytest.fixture(scope="module")
def secured(pems):
    plain = f'{MODULES}.plain.PlainLoginModule required user_app="{PASSWORD}";'
    scram = f"{MODULES}.scram.ScramLoginModule required;"
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": pems / "broker.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": pems / "ca.pem",
        "listener.name.mutual.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
        "listener.name.login.plain.sasl.jaas.config": plain,
        "listener.name.login.scram-sha-256.sasl.jaas.config": scram,
        "listener.name.login.scram-sha-512.sasl.jaas.config": scram,
        "listener.name.login.oauthbearer.sasl.jaas.config": (
            f'{MODULES}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";'
        ),
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
    }
    with local_broker(
        properties=properties, listeners={"TLS": "SSL", "MUTUAL": "SSL", "LOGIN": "SASL_SSL"}
    ) as broker:
        with clients.admin(KafkaConfig(bootstrap_servers=broker.address)) as admin:
            for mechanism in (ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512):
                admin.alter_user_scram_credentials([UserScramCredentialUpsertion("app", mechanism, PASSWORD)])
        yield broker


@pytest.fixture
def settings(secured, pems):
    def make(listener, mechanism=None, tls={}, **sasl):  # noqa: B006
        return {
            "bootstrap_servers": secured.addresses[0][listener],
            "security_protocol": "SASL_SSL" if mechanism else "SSL",
            "tls": {"ca_file": str(pems / "ca.pem"), **tls},
            "sasl": mechanism and {"mechanism": mechanism, "username": "app", "password": PASSWORD, **sasl},
        }

    return make


def acl(line, kind=ACL):
    operation, resource, resource_name = line.split()
    pattern = ResourcePattern(ResourceType[resource.upper().replace("ALID", "AL_ID")], resource_name)
    return kind("User:app", "*", ACLOperation[operation.upper()], ACLPermissionType.ALLOW, pattern)


def brokers(settings):
    with clients.admin(KafkaConfig(**settings)) as admin:
        return len(admin.describe_cluster()["brokers"])


def test_tls_and_mutual_tls_connect(settings, pems):
    assert brokers(settings("TLS")) == 1
    assert brokers(settings("MUTUAL", tls={"cert_file": pems / "client.pem", "key_password": PASSWORD})) == 1


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"])
def test_a_password_connects_and_a_wrong_one_is_named_every_time(settings, mechanism):
    assert brokers(settings("LOGIN", mechanism)) == 1
    for _ in range(5):
        with pytest.raises(Failure, match="refused the login") as refusal:
            brokers(settings("LOGIN", mechanism, password="wr0ng-one"))
        assert "wr0ng-one" not in str(refusal.value)


def test_oauth_client_credentials_from_an_endpoint_with_a_private_ca(settings, pems):
    class Issuer(BaseHTTPRequestHandler):
        def do_POST(self):
            known = (
                self.headers["Authorization"]
                == "Basic " + base64.b64encode(f"app:{PASSWORD}".encode()).decode()
            )
            claims = [{"alg": "none"}, {"sub": "app", "iat": time.time() - 5, "exp": time.time() + 600}]
            token = "".join(
                base64.urlsafe_b64encode(json.dumps(c).encode()).decode().rstrip("=") + "." for c in claims
            )
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200 if known else 401)
            self.end_headers()
            self.wfile.write(json.dumps({"access_token": token, "expires_in": 600}).encode())

    with HTTPServer(("127.0.0.1", 0), Issuer) as server:
        server.socket = server_context(pems).wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"https://127.0.0.1:{server.server_port}/token"
        assert brokers(settings("LOGIN", "OAUTHBEARER", token_url=url)) == 1
        with pytest.raises(Failure, match="token endpoint answered 401"):
            brokers(settings("LOGIN", "OAUTHBEARER", token_url=url, password="wrong"))
        with pytest.raises(Failure, match=r"token endpoint.*CERTIFICATE_VERIFY_FAILED"):
            ClientCredentials(
                KafkaConfig(**settings("LOGIN", "OAUTHBEARER", token_url=url)).sasl, Tls()
            ).token()
        server.shutdown()


def test_each_wrong_setting_is_named(settings, secured, pems):
    addresses = secured.addresses[0]
    for wrong, cause in [
        ({"bootstrap_servers": f"127.0.0.1:{free_ports(1)[0]}"}, "nothing listens there"),
        (settings("TLS", tls={"ca_file": pems / "other-ca.pem"}), "CERTIFICATE_VERIFY_FAILED.*ca_file"),
        (settings("TLS", tls={"ca_file": pems / "absent.pem"}), "ca_file: cannot read"),
        (settings("MUTUAL"), "cert_file"),
        (settings("MUTUAL", tls={"cert_file": pems / "client.pem"}), "key_password"),
        ({"bootstrap_servers": addresses["TLS"]}, "security_protocol"),
        (settings("PLAINTEXT"), "security_protocol"),
        (settings("LOGIN") | {"request_timeout": "6s"}, "expects a login"),
        (settings("TLS", "PLAIN"), "security_protocol"),
    ]:
        with pytest.raises(Failure, match=cause):
            brokers(wrong)


def test_a_worker_runs_on_exactly_its_requirements_and_a_refusal_names_what_is_missing(
    secured, settings, name, tmp_path
):
    deployment = Deployment(secured.address, name, tmp_path, kafka=settings("LOGIN", "SCRAM-SHA-512"))
    text = driftwire("check", "--requirements", "--config", deployment.path).stdout
    topics, acls = text.split("\n\n")[:2]

    def refusal():
        run = driftwire("run", "--config", deployment.path, "--http", "127.0.0.1:0")
        assert run.returncode == 1
        assert PASSWORD not in run.stderr
        return run.stderr.splitlines()[-1]

    lines = acls.splitlines()[1:]
    with clients.admin(deployment.kafka) as admin:
        admin.create_acls([acl(line) for line in lines])
        assert f"refused to create topic {name}.alerts" in refusal()
        for topic, rest in re.findall(r"^  (\S+) (.*)", topics, re.MULTILINE):
            topic_settings = dict(pair.split("=") for pair in rest.split())
            create_topic(secured.address, topic, int(topic_settings.pop("partitions", 6)), **topic_settings)
        for line in lines:
            if re.search(r"Read.*Topic *\S+-outputs$|Write.*scores|judge", line):
                admin.delete_acls([acl(line, ACLFilter)])
                assert line.split()[-1] in refusal()
                admin.create_acls([acl(line)])
    with worker(deployment.path) as process:
        deployment.feed(WARM_UP + INCIDENT, extra=[b"{}"])
        eventually(lambda: len(deployment.alerts(kind="drift")) == 4)
        process.stop()
    assert PASSWORD not in process.log
    assert "waiting" not in process.log


def test_a_topic_whose_acl_is_revoked_harms_no_other_of_a_shared_consumer(secured, settings, name):
    kept, revoked = topics = [f"{name}-kept", f"{name}-revoked"]
    with clients.admin(KafkaConfig(bootstrap_servers=secured.address)) as admin:
        admin.create_topics({topic: {"num_partitions": 2} for topic in topics}, wait_for_metadata=True)
        admin.create_acls([acl(f"Read Group {name}"), *(acl(f"Read Topic {topic}") for topic in topics)])
        with SharedConsumer(KafkaConfig(**settings("LOGIN", "PLAIN")), topics, group=name) as consumer:
            expected = fill(secured.address, *topics)
            assert values_until(consumer, 4) == expected
            admin.delete_acls([acl(f"Read Topic {revoked}", ACLFilter)])
            eventually(lambda: consumer.ends({kept: [0], revoked: [0]}) == {kept: {0: 1}})
            fill(secured.address, *topics)
            assert values_until(consumer, 2) == {kept: expected[kept]}
            consumer.commit({topic: ({0: 1}, "") for topic in topics})
            assert consumer.topic(kept).committed(0).offset == 1
