"""MSK's IAM login, against a mock on loopback. Nothing here asks AWS, or an instance's metadata."""

import json
import os
import socketserver
import struct
import threading

import pytest

from stream.basics.errors import Failure
from stream.cluster import aws
from stream.cluster.admin import Admin
from stream.config.kafka import KafkaConfig
from tests.cluster.conftest import server_context

API_VERSIONS, HANDSHAKE, AUTHENTICATE = 18, 17, 36
KEYS = {"AWS_ACCESS_KEY_ID": "FROMENV", "AWS_SECRET_ACCESS_KEY": "s3cret"}


@pytest.fixture(autouse=True)
def environment(monkeypatch, tmp_path):
    """Sets variables, on top of no AWS settings at all."""

    def set_variables(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))

    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    files = dict.fromkeys(["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"], tmp_path / "aws")
    set_variables(AWS_EC2_METADATA_DISABLED="true", **files)
    aws._session.cache_clear()
    return set_variables


def text(value):
    return struct.pack(">h", len(value)) + value


class Login(socketserver.StreamRequestHandler):
    """Speaks Kafka's protocol as far as the login, which it notes and denies."""

    def handle(self):
        while size := int.from_bytes(self.rfile.read(4)):
            request = self.rfile.read(size)
            api, version = struct.unpack_from(">hh", request)
            reply = request[4:8] + self.answer(api, version, request)
            self.wfile.write(len(reply).to_bytes(4) + reply)

    def answer(self, api, version, request):
        if api == API_VERSIONS:
            spoken = [API_VERSIONS, 0, 0, HANDSHAKE, 1, 1, AUTHENTICATE, 0, 0]
            return struct.pack(">hi9h", 35 if version else 0, 3, *spoken)
        if api == HANDSHAKE:
            return struct.pack(">hi", 0, 1) + text(b"AWS_MSK_IAM")
        self.server.logins.append(json.loads(request[request.index(b'{"') :]))
        return struct.pack(">h", 58) + text(b"Access denied") + bytes(4)


@pytest.fixture
def connect(pems):
    """Returns why the connection failed, and the logins that the mock saw."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Login) as server:
        server.socket = server_context(pems).wrap_socket(server.socket, server_side=True)
        server.logins, server.daemon_threads = [], True
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()

        def attempt(**sasl):
            kafka = KafkaConfig(
                bootstrap_servers=f"127.0.0.1:{server.server_address[1]}",
                security_protocol="SASL_SSL",
                tls={"ca_file": pems / "ca.pem"},
                sasl={"mechanism": "AWS_MSK_IAM", **sasl},
            )
            with pytest.raises(Failure) as failure:
                Admin(kafka)
            return str(failure.value), server.logins

        yield attempt
        server.shutdown()


def signer(login):
    key, _, region, *_ = login["x-amz-credential"].split("/")
    return key, region


def test_a_login_is_signed_for_aws_region_and_its_denial_is_named(environment, connect):
    environment(**KEYS, AWS_REGION="eu-west-1", AWS_DEFAULT_REGION="us-east-1")
    why, logins = connect()
    assert "refused the login (SaslAuthenticationFailedError: Access denied)" in why
    assert signer(logins[0]) == ("FROMENV", "eu-west-1")


def test_a_profile_gives_the_keys_and_the_region(environment, connect, tmp_path):
    environment(**KEYS)
    profile = "[ml]\naws_access_key_id = FROMFILE\naws_secret_access_key = s\nregion = sa-east-1\n"
    (tmp_path / "aws").write_text(profile)
    assert signer(connect(aws_profile="ml")[1][0]) == ("FROMFILE", "sa-east-1")


@pytest.mark.parametrize(
    ("variables", "sasl", "cause"),
    [
        ({"AWS_REGION": "eu-west-1"}, {}, "found no AWS credentials; set AWS_ACCESS_KEY_ID"),
        (KEYS, {}, "region from the name 127.0.0.1; set AWS_REGION"),
        (KEYS, {"aws_profile": "absent"}, "profile (absent) could not be found"),
    ],
)
def test_what_is_missing_is_named(environment, connect, variables, sasl, cause):
    environment(**variables)
    why, logins = connect(**sasl)
    assert cause in why
    assert logins == []


@pytest.mark.parametrize(
    ("host", "region"),
    [
        ("b-1.my-cluster-2.abc123.c3.kafka.eu-central-1.amazonaws.com", "eu-central-1"),
        ("boot-abc.c1.kafka-serverless.us-gov-west-1.amazonaws.com", "us-gov-west-1"),
        ("b-2.ml.abc.c2.kafka.cn-north-1.amazonaws.com.cn", "cn-north-1"),
        ("kafka.us-west-2.example.com", "ap-south-1"),
    ],
)
def test_the_brokers_name_gives_the_region_before_the_environment_does(environment, host, region):
    environment(**KEYS, AWS_REGION="ap-south-1")
    login = aws.IamLogin(host=host, security_protocol="SASL_SSL", sasl_plain_username=None)  # it only signs
    assert signer(json.loads(login.auth_bytes())) == ("FROMENV", region)
