import base64
import contextlib
import functools
import json
import os
import random
import ssl
import tempfile

import pytest
import trustme
import yaml
from yarl import URL

from exporter.sources.live.credentials.guest import guest_endpoint
from exporter.sources.live.credentials.kubeconfig import KubeconfigError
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
        ({"server": [SECRET]}, {}, "Expected `str`"),
        ({"server": f"https://{SECRET}..test"}, {}, "neither a name nor an address"),
        ({"tls-server-name": f".{SECRET}"}, {}, "not a host name"),
        ({"extensions": [[]] * 10_000}, {}, "more than 10000 values"),
    ],
)
def test_anything_but_inline_credentials_over_https_is_refused(cluster, user, cause):
    with pytest.raises(KubeconfigError, match=cause) as refusal:
        guest_endpoint(kubeconfig_text(SERVER | cluster, user).encode(), None)
    assert SECRET not in str(refusal.value)


@pytest.mark.parametrize(
    "text",
    [
        "",
        SECRET,
        f"token: {SECRET}\n bad: [",
        f"token: !{SECRET}",
        "clusters: []\ncontexts: []",
        "clusters: [{cluster: {server: 'https://127.0.0.1:1'}}]\ncontexts: [{name: a, context: {}}]",
    ],
)
def test_what_is_no_kubeconfig_is_refused_without_quoting_it(text):
    with pytest.raises(KubeconfigError) as refusal:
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


@pytest.mark.parametrize("host", ["api.c1.example.test.", "kube_apiserver", "10.0.0.1", "[fd00::1]", "[::]"])
def test_every_form_of_host_is_accepted(host):
    kubeconfig = kubeconfig_text({"server": f"https://{host}:6443"}, {})
    assert guest_endpoint(kubeconfig.encode(), None).server == f"https://{host}:6443"


ODD_VALUES = [
    *(None, True, 0, 1.5, 10**30, b"\xff", [], [[]], [None], {}, {1: 2}, {"name": None}, {None: {}}),
    *("", " ", "test", "\0", "é", "\ud800", "=", "AAAA", "a" * 3000, ".", "a..b", "fe80::1%lo"),
    *(
        f"https://{rest}"
        for rest in ("", "[", "[]", "[::1", "@", ":1", "a:b", "a:99999", "xn--", "℀", "\ud800")
    ),
    *(f"https://{rest}" for rest in ("[::1]@", "[@]", "a/\ud800", "a b", "a\0", "%", "a" * 64, "[v1.a]")),
]
ODD_TEXT = [
    *(b"!!binary ", b"!!int ", b"!!float ", b"!!bool ", b"!!set ", b"!!omap ", b"!!pairs ", b"!!timestamp "),
    *(
        b"&a ",
        b"*a ",
        b"<<: ",
        b"? ",
        b"- ",
        b": ",
        b"[",
        b"{",
        b"\n",
        b"\n---\n",
        b"\xff",
        b"\0",
        b'"\\ud800"',
    ),
]


def places(value):
    for key in (
        list(value) if isinstance(value, dict) else range(len(value) if isinstance(value, list) else 0)
    ):
        yield value, key
        yield from places(value[key])


def damaged(rng, text):
    if rng.random() < 0.3:
        data = text.encode()
        for _ in range(rng.randint(1, 3)):
            at = rng.choice([index + 1 for index, byte in enumerate(data) if byte in b" \n"])
            data = data[:at] + rng.choice(ODD_TEXT) + data[at + rng.choice([0, 0, 4, 40]) :]
        return data
    document = json.loads(text_as_json(text))
    for parent, key in rng.sample(list(places(document)), rng.randint(1, 3)):
        with contextlib.suppress(LookupError):
            if rng.random() < 0.3:
                del parent[key]
            else:
                parent[key] = rng.choice(ODD_VALUES)
    if rng.random() < 0.5:
        with contextlib.suppress(TypeError):
            return json.dumps(document).encode()
    return yaml.safe_dump(document).encode()


@functools.cache
def text_as_json(text):
    return json.dumps(yaml.safe_load(text))


def test_a_damaged_kubeconfig_is_refused_or_gives_a_usable_endpoint():
    authority = base64.b64encode(trustme.CA().cert_pem.bytes()).decode()
    cluster = SERVER | {"certificate-authority-data": authority, "tls-server-name": "api.test"}
    text = kubeconfig_text(cluster, {"token": SECRET, "client-certificate-data": "", "client-key-data": ""})
    rng, refusals, endpoints = random.Random(1), [], []
    for _ in range(1500):
        try:
            endpoints.append(guest_endpoint(damaged(rng, text), None))
        except KubeconfigError as refusal:
            refusals.append(str(refusal))

    assert min(len(refusals), len(endpoints)) > 100
    assert not [refusal for refusal in refusals if SECRET in refusal or len(refusal) > 300]
    for endpoint in endpoints:
        url = URL(endpoint.server)
        assert (url.scheme, endpoint.tls.verify_mode, endpoint.proxy) == ("https", ssl.CERT_REQUIRED, None)
        for name in (url.raw_host, endpoint.tls_server_name or url.raw_host):
            endpoint.tls.wrap_bio(ssl.MemoryBIO(), ssl.MemoryBIO(), server_hostname=name)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_kubeconfig_from_windows_with_a_commented_authority(encoding):
    bundle = "# Főtanúsítvány\n".encode() + trustme.CA().cert_pem.bytes()
    text = kubeconfig_text(SERVER | {"certificate-authority-data": base64.b64encode(bundle).decode()}, {})
    endpoint = guest_endpoint(text.replace("\n", "\r\n").encode(encoding), None)
    assert len(endpoint.tls.get_ca_certs()) == 1
