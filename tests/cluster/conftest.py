import ssl

import pytest
import trustme
from cryptography.hazmat.primitives import serialization

PASSWORD = "s3cret-Pa55"


@pytest.fixture(scope="module")
def pems(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("pems"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    trustme.CA().cert_pem.write_to_path(folder / "other-ca.pem")
    for file, certificate in [
        ("broker", authority.issue_cert("127.0.0.1")),
        ("client", authority.issue_cert("client.test")),
    ]:
        key = serialization.load_pem_private_key(certificate.private_key_pem.bytes(), None)
        lock = (
            serialization.BestAvailableEncryption(PASSWORD.encode())
            if file == "client"
            else serialization.NoEncryption()
        )
        pkcs8 = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, lock)
        (folder / f"{file}.pem").write_bytes(pkcs8 + certificate.cert_chain_pems[0].bytes())
    return folder


def server_context(pems):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pems / "broker.pem")
    return context
