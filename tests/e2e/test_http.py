"""Exposition, TLS and the bearer token, on the demo fleet."""

import gzip
import re
import socket
import ssl
import subprocess
import urllib.error
import urllib.request

import pytest
import trustme
from prometheus_client.openmetrics.parser import text_string_to_metric_families

from tests.support.exporter import Series
from tests.support.processes import eventually
from tests.support.programs import system_program


def test_every_format_carries_the_same_series(start_exporter):
    exporter = start_exporter("--demo")
    bills = exporter.scrape().by("name", "cluster_vcpus")
    assert bills == {"acme-prod": 36, "acme-ml": 112, "globex-web": 16, "globex-lab": -1, "initech-virt": 12}

    zipped = gzip.decompress(exporter.get("/metrics", {"Accept-Encoding": "gzip"})).decode()
    assert Series(zipped).by("name", "cluster_vcpus") == bills

    strict = exporter.get("/metrics", {"Accept": "application/openmetrics-text; version=1.0.0"}).decode()
    families = {family.name: family for family in text_string_to_metric_families(strict)}
    assert {s.labels["name"]: s.value for s in families["hypershift_cluster_vcpus"].samples} == bills
    assert families["hypershift_workload_oom_kills"].type == "counter"

    assert b"hypershift_cluster_vcpus" in exporter.get("/metrics", {"Accept": "text/plain; version=x"})


def test_promtool_finds_no_fault(start_exporter):
    text = start_exporter("--demo").get("/metrics")
    result = subprocess.run([system_program("promtool"), "check", "metrics"], input=text, capture_output=True)
    assert (result.returncode, result.stdout + result.stderr) == (0, b"")


@pytest.mark.parametrize("accept", ["text/plain", "application/openmetrics-text; version=1.0.0"])
def test_the_halves_add_up_to_the_whole_and_only_one_names_workloads(start_exporter, accept):
    exporter = start_exporter("--demo", "--no-ledger")
    texts = [
        exporter.get(f"/metrics{half}", {"Accept": accept}).decode()
        for half in ("/billing", "/workloads", "")
    ]
    billing, workloads, whole = (
        {line.rpartition(" ")[0] for line in text.splitlines() if not line.startswith("#")} for text in texts
    )
    assert (billing | workloads, billing & workloads) == (whole, set())
    assert workloads == {series for series in whole if re.search('[{,](workload|node)="', series)} != set()
    assert {text.endswith("# EOF\n") for text in texts} == {"openmetrics" in accept}


def status(exporter, path, token=None):
    try:
        exporter.get(path, {"Authorization": f"Bearer {token}"} if token else {})
    except urllib.error.HTTPError as error:
        return error.code
    return 200


def test_the_token_guards_all_but_the_probes_and_can_be_rotated(start_exporter, tmp_path):
    (tmp_path / "token").write_text("first-s3cret\n")
    exporter = start_exporter("--demo", "--auth-token-file", tmp_path / "token")
    for path in ("/metrics", "/", "/clusters/acme/acme-ml"):
        assert [status(exporter, path, token) for token in (None, "first", "é", "first-s3cret")] == [
            401,
            401,
            401,
            200,
        ]
    assert [status(exporter, path) for path in ("/healthz", "/readyz", "/elsewhere")] == [200, 200, 401]

    with socket.create_connection(("127.0.0.1", exporter.port)) as connection:
        connection.sendall(b"GET / HTTP/1.1\r\nAuthorization: Bearer first-s3cret\x01\r\n\r\n")
        assert b" 400 " in connection.recv(100)

    (tmp_path / "token").write_text("second-s3cret")
    eventually(lambda: status(exporter, "/metrics", "second-s3cret") == 200)
    assert status(exporter, "/metrics", "first-s3cret") == 401
    assert "s3cret" not in exporter.log


def test_a_renewed_certificate_is_served_and_a_broken_one_is_not(start_exporter, tmp_path):
    def issue(*, key_too=True):
        authority = trustme.CA()
        certificate = authority.issue_cert("127.0.0.1")
        certificate.cert_chain_pems[0].write_to_path(tmp_path / "tls.crt")
        if key_too:
            certificate.private_key_pem.write_to_path(tmp_path / "tls.key")
        return ssl.create_default_context(cadata=authority.cert_pem.bytes().decode())

    def fetch(trust):
        with urllib.request.urlopen(f"https://{exporter.address}/healthz", context=trust) as reply:
            return reply.read()

    first = issue()
    exporter = start_exporter(
        "--demo", "--tls-cert", tmp_path / "tls.crt", "--tls-key", tmp_path / "tls.key", wait=False
    )
    assert eventually(lambda: fetch(first)) == b"ok\n"

    issue(key_too=False)
    eventually(lambda: "keeping the old TLS certificate" in exporter.log)
    assert fetch(first) == b"ok\n"

    renewed = issue()
    assert eventually(lambda: fetch(renewed)) == b"ok\n"
    with pytest.raises(urllib.error.URLError):
        fetch(first)
