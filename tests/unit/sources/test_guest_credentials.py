import base64
import os
import tempfile

import pytest
import trustme

from exporter.sources.guest_credentials import RefusedError, guest_endpoint
from tests.support.kube import kubeconfig_text

SECRET = "t0p-s3cret"
SERVER = {"server": "https://127.0.0.1:1"}


@pytest.mark.parametrize(
    ("cluster", "user", "cause"),
    [
        ({}, {"exec": {"command": SECRET}}, "exec"),
        ({}, {"auth-provider": {"name": "gcp", "config": {"cmd-path": SECRET}}}, "auth-provider"),
        ({}, {"tokenFile": SECRET}, "tokenFile"),
        ({}, {"client-key": SECRET, "client-certificate": SECRET}, "client-certificate, client-key"),
        ({}, {"username": "a", "password": SECRET}, "password"),
        ({}, {"token": f"{SECRET}\r\nX: y"}, "token"),
        ({}, {"client-certificate-data": SECRET, "client-key-data": SECRET}, "unreadable"),
        ({"certificate-authority": SECRET}, {}, "certificate-authority"),
        ({"proxy-url": f"http://a:{SECRET}@127.0.0.1:1"}, {}, "proxy-url"),
        ({"insecure-skip-tls-verify": True}, {}, "insecure-skip-tls-verify"),
        ({"server": "http://127.0.0.1:1"}, {}, "plain http"),
        ({"server": f"https://a:{SECRET}@127.0.0.1:1"}, {}, "has a user"),
        ({"server": [SECRET]}, {}, "not a string"),
    ],
)
def test_anything_but_inline_credentials_over_https_is_refused(cluster, user, cause):
    with pytest.raises(RefusedError, match=cause) as refusal:
        guest_endpoint(kubeconfig_text(SERVER | cluster, user).encode(), None)
    assert SECRET not in str(refusal.value)


@pytest.mark.parametrize("text", ["", SECRET, f"token: {SECRET}\n bad: [", "clusters: []\ncontexts: []"])
def test_what_is_no_kubeconfig_is_refused_without_quoting_it(text):
    with pytest.raises(RefusedError) as refusal:
        guest_endpoint(text.encode(), None)
    assert SECRET not in str(refusal.value)


def test_a_client_key_leaves_no_file_and_no_descriptor(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    client = trustme.CA().issue_cert("admin.test")
    pems = {"client-certificate-data": client.cert_chain_pems[0], "client-key-data": client.private_key_pem}
    kubeconfig = kubeconfig_text(
        SERVER, {key: base64.b64encode(pem.bytes()).decode() for key, pem in pems.items()}
    )
    before = set(os.listdir("/dev/fd"))  # noqa: PTH208

    endpoint = guest_endpoint(kubeconfig.encode(), "https://localhost:2/")

    assert endpoint.server == "https://localhost:2"
    assert set(os.listdir("/dev/fd")) <= before  # noqa: PTH208
    assert not list(tmp_path.iterdir())
