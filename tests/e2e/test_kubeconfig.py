"""The management kubeconfig must lead the exporter and the real kubectl to the same identity, or stop both."""

import asyncio
import base64
import json
import os
import pty
import ssl
import subprocess
import sys
from pathlib import Path

import pytest
import trustme
import yaml

from exporter.sources.live.api import Api
from exporter.sources.live.credentials import management as management_credentials
from exporter.sources.live.credentials.kubeconfig import replace_values
from exporter.sources.live.credentials.management import management_endpoint
from tests.support.issuer import Issuer
from tests.support.kube import ADMIN_TOKEN, Etcd, kubeconfig_text
from tests.support.processes import COMMAND, Process, eventually, free_port
from tests.support.programs import program
from tests.support.proxy import HttpProxy
from tests.support.witness import Refusal, Witness

V1 = "client.authentication.k8s.io/v1"
ROBOT = "system:serviceaccount:default:robot"
TOKEN = {"token": ADMIN_TOKEN}
CERTIFICATE = {"client-certificate": "carol.crt", "client-key": "carol.key"}
PLUGIN = {"apiVersion": V1, "command": "./plugin", "interactiveMode": "IfAvailable"}
PLUGIN_SCRIPT = """#!/bin/sh
cd "$(dirname "$0")"
printf '%s\\n' "$KUBERNETES_EXEC_INFO" | grep . >> runs
echo "Visit the login page" >&2
cat "${1:-${ANSWER:-answer}}"
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("witness")
    with Etcd(folder) as etcd, Witness(folder, etcd) as server:
        server.robot_token = server.wait_ready().account("robot", [])
        yield server


@pytest.fixture(autouse=True)
def folder(server, tmp_path, monkeypatch):
    """Holds the kubeconfig and the files that it names. It is not the working directory."""
    folder = tmp_path / "kube"
    folder.mkdir()
    server.ca.cert_pem.write_to_path(folder / "ca.pem")
    server.intermediate.cert_pem.write_to_path(folder / "intermediate.pem")
    server.chained.cert_chain_pems[0].write_to_path(folder / "leaf.pem")
    carol = server.ca.issue_cert("carol.test", common_name="carol")
    carol.cert_chain_pems[0].write_to_path(folder / "carol.crt")
    carol.private_key_pem.write_to_path(folder / "carol.key")
    (folder / "robot.token").write_text(f" {server.robot_token}\n")
    (folder / "plugin").write_text(PLUGIN_SCRIPT)
    (folder / "plugin").chmod(0o755)
    answer(folder, token=server.robot_token)
    answer(folder, "carol.answer", **pem_pair(carol))
    answer(folder, "both.answer", token=server.robot_token, **pem_pair(carol))
    answer(folder, "keyless.answer", token=ADMIN_TOKEN, clientCertificateData="x")
    answer(folder, "empty.answer")
    (folder / "yaml.answer").write_text(yaml.safe_dump(json.loads((folder / "answer").read_text())))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("KUBECONFIG", "kube/config")
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    return folder


def answer(folder, name="answer", **status):
    (folder / name).write_text(json.dumps({"apiVersion": V1, "kind": "ExecCredential", "status": status}))


def pem_pair(issued):
    return {
        "clientCertificateData": issued.cert_chain_pems[0].bytes().decode(),
        "clientKeyData": issued.private_key_pem.bytes().decode(),
    }


def document(server, user=TOKEN, cluster=None):
    cluster = {"server": server.url, "certificate-authority": "ca.pem"} | (cluster or {})
    return yaml.safe_load(kubeconfig_text(cluster, user))


def write(content, path="kube/config"):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(content if isinstance(content, str) else yaml.safe_dump(content))


def assert_both_are(server, username, **options):
    ours, theirs = server.ask_exporter(**options), server.ask_kubectl(**options)
    assert ours == theirs
    assert ours["username"] == username
    return ours


def assert_both_refuse(server, cause, **options):
    ours = server.ask_exporter(**options)
    assert isinstance(server.ask_kubectl(**options), Refusal)
    assert isinstance(ours, Refusal)
    assert cause in ours
    assert "s3cr3t" not in ours


@pytest.mark.parametrize(
    ("user", "username"),
    [
        (TOKEN, "admin"),
        (CERTIFICATE, "carol"),
        (CERTIFICATE | TOKEN, "carol"),
        (CERTIFICATE | {"client-key-data": "", "token": None, "exec": None}, "carol"),
        ({"tokenFile": "robot.token"}, ROBOT),
        ({"tokenFile": "robot.token"} | TOKEN, ROBOT),
        ({"tokenFile": "gone"} | TOKEN, "admin"),
        ({"as": "Zoë"} | TOKEN, "Zoë"),
        ({"exec": PLUGIN}, ROBOT),
        ({"exec": PLUGIN} | TOKEN, "admin"),
        ({"exec": PLUGIN} | CERTIFICATE, "carol"),
        ({"exec": PLUGIN | {"command": "../kube/plugin", "args": None, "env": None}}, ROBOT),
        ({"exec": PLUGIN | {"command": "cat", "args": ["kube/answer"]}}, ROBOT),
        ({"exec": PLUGIN | {"env": [{"name": "ANSWER", "value": "carol.answer"}]}}, "carol"),
        ({"exec": PLUGIN | {"args": ["both.answer"]}}, "carol"),
        ({"exec": PLUGIN | {"args": ["yaml.answer"]}}, ROBOT),
    ],
)
def test_a_user_is_the_same_identity(server, user, username):
    write(document(server, user))
    assert_both_are(server, username)


EXPIRED_JWT = "e30." + base64.urlsafe_b64encode(b'{"exp": 123}').decode() + ".s3cr3t"


def oidc_user(issuer_url, **changes):
    config = {
        "client-id": "cli",
        "id-token": EXPIRED_JWT,
        "refresh-token": "refresh-s3cr3t",
        "idp-issuer-url": issuer_url,
        "idp-certificate-authority": "kube/ca.pem",
    }
    config |= {key.replace("_", "-"): value for key, value in changes.items()}
    return {"auth-provider": {"name": "oidc", "config": config}}


def test_an_id_token_is_renewed_only_when_expired_and_only_at_a_trusted_issuer(server):
    with Issuer(server.ca, server.robot_token) as issuer:
        write(document(server, oidc_user(issuer.url, id_token=server.robot_token)))
        assert_both_are(server, ROBOT)
        write(document(server, oidc_user(issuer.url) | TOKEN))
        assert_both_are(server, "admin")
        for changes, cause in (
            ({"idp_certificate_authority": ""}, "certificate verify failed"),
            ({"refresh_token": "spent-s3cr3t"}, "answered 400"),
            ({"refresh_token": ""}, "no valid id-token"),
            ({"id_token": "s3cr3t"}, "not a JWT"),
        ):
            write(document(server, oidc_user(issuer.url, **changes)))
            assert_both_refuse(server, cause)
        assert issuer.unused == {"refresh-s3cr3t"}

        write(document(server, oidc_user(issuer.url)))
        ours = server.ask_exporter()
        assert ours == server.ask_kubectl()  # The issuer would not take the first refresh token again.
        assert (ours["username"], issuer.unused) == (ROBOT, {"refresh-s3cr3t+"})


def test_a_refresh_token_follows_no_redirect(server):
    with Issuer(server.ca, server.robot_token) as issuer:
        issuer.has_moved = True
        write(document(server, oidc_user(issuer.url)))
        assert "redirects" in server.ask_exporter()
        assert issuer.unused == {"refresh-s3cr3t"}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("# old\r\né: old  # mine\r\nb: older\r\n", '# old\r\né: "new: 1"  # mine\r\nb: older\r\n'),
        ("\ufeffa: 'old'\nb: >-\n  old\nc: d\n", '\ufeffa: "new: 1"\nb: "new: 1"\nc: d\n'),
        ('{\n\t"a": "old"\n}', '{\n\t"a": "new: 1"\n}'),
    ],
)
def test_saving_a_token_changes_nothing_else(tmp_path, before, after):
    (path := tmp_path / "config").write_bytes(before.encode())
    replace_values(path, {"old": "new: 1"})
    assert (path.read_bytes().decode(), list(tmp_path.glob("*.lock"))) == (after, [])


def test_a_kubeconfig_that_kubectl_is_writing_is_left_alone(server):
    with Issuer(server.ca, server.robot_token) as issuer:
        write(document(server, oidc_user(issuer.url)))
        path = Path(os.environ["KUBECONFIG"])
        before = path.read_bytes()
        (lock := path.with_name(f"{path.name}.lock")).touch()
        assert server.ask_exporter()["username"] == ROBOT
        assert (path.read_bytes(), lock.exists()) == (before, True)


def test_impersonation_carries_the_uid_groups_and_extras(server):
    extra = {"scopes": ["view", "edit"], "example.com/50% Off": ["a b"]}
    user = {"as": "dana", "as-uid": "42", "as-groups": ["audit", "a, b"], "as-user-extra": extra}
    write(document(server, user | TOKEN))

    assert assert_both_are(server, "dana") == {
        "username": "dana",
        "uid": "42",
        "groups": ["audit", "a, b", "system:authenticated"],
        "extra": {"scopes": ["view", "edit"], "example.com/50% off": ["a b"]},
    }


@pytest.mark.parametrize(
    ("user", "cause"),
    [
        ({}, "has no credentials"),
        ({"token": "wrong-s3cr3t"}, "401"),
        ({"token": 12345}, "users[0].user.token"),
        ({"token": "s3cr3t\nmore"}, "line break"),
        ({"tokenFile": "gone"}, "gone"),
        ({"username": "u", "password": "s3cr3t"} | TOKEN, "both a token and a username"),
        ({"client-certificate": "carol.crt"}, "no key"),
        (CERTIFICATE | {"client-key": "ca.pem"}, "not an unencrypted PEM pair"),
        (CERTIFICATE | {"client-key-data": "eA=="}, "both client-key and"),
        (CERTIFICATE | {"client-certificate-data": "eA=="}, "both client-certificate and"),
        ({"as-groups": ["audit"]} | TOKEN, "without as"),
        ({"as-uid": "42"} | TOKEN, "without as"),
        ({"as": "a\nb"} | TOKEN, "line break"),
        ({"as": "admin"} | CERTIFICATE, "cannot impersonate"),
        ({"auth-provider": {"name": "gcp", "config": {"access-token": ADMIN_TOKEN}}}, "other than oidc"),
        ({"auth-provider": {"name": "oidc"}, "exec": PLUGIN}, "both exec and auth-provider"),
        ({"exec": PLUGIN | {"command": "plugin", "installHint": "Ask {us}."}}, "directory. Ask {us}."),
        ({"exec": PLUGIN | {"args": ["gone"]}}, "exit status 1"),
        ({"exec": PLUGIN | {"command": "echo", "args": ["s3cr3t"]}}, "did not print an ExecCredential"),
        ({"exec": PLUGIN | {"command": "echo", "args": ["a: [s3cr3t"]}}, "neither JSON nor YAML"),
        ({"exec": PLUGIN | {"args": ["empty.answer"]}}, "neither a token nor"),
        ({"exec": PLUGIN | {"args": ["keyless.answer"]}}, "only one of"),
        ({"exec": PLUGIN | {"apiVersion": f"{V1}beta1"}}, "ExecCredential of"),
        ({"exec": PLUGIN | {"apiVersion": f"{V1}alpha1"}}, "needs the apiVersion"),
        ({"exec": PLUGIN | {"interactiveMode": "Always"}}, "not a terminal"),
    ],
)
def test_a_faulty_user_stops_both(server, user, cause):
    write(document(server, user))
    assert_both_refuse(server, cause)


@pytest.mark.parametrize(
    "cluster",
    [
        {"certificate-authority": "intermediate.pem", "tls-server-name": "chained.test"},
        {"certificate-authority": "leaf.pem", "tls-server-name": "chained.test"},
        {"certificate-authority": None, "insecure-skip-tls-verify": True},
        {"certificate-authority-data": "", "tls-server-name": "", "proxy-url": "", "unknown": 1},
    ],
)
def test_a_server_is_trusted_alike(server, cluster):
    write(document(server, cluster=cluster))
    assert_both_are(server, "admin")


@pytest.mark.parametrize(
    ("cluster", "cause"),
    [
        ({"certificate-authority": "intermediate.pem"}, "certificate verify failed"),
        ({"certificate-authority": None}, "certificate verify failed"),
        ({"certificate-authority": "intermediate.pem", "tls-server-name": "old.test"}, "mismatch"),
        ({"tls-server-name": "other.test"}, "mismatch"),
        ({"certificate-authority": "gone"}, "gone"),
        ({"certificate-authority": "robot.token"}, "no PEM certificate"),
        ({"certificate-authority-data": "eA=="}, "both certificate-authority and"),
        ({"insecure-skip-tls-verify": True}, "and insecure-skip-tls-verify"),
        ({"insecure-skip-tls-verify": "false"}, "Expected `bool`"),
        ({"server": ""}, "has no server"),
        ({"proxy-url": "ftp://u:s3cr3t@127.0.0.1"}, "proxy-url: the proxy's URL must begin"),
    ],
)
def test_a_faulty_cluster_stops_both(server, cluster, cause):
    write(document(server, cluster=cluster))
    assert_both_refuse(server, cause)


@pytest.mark.parametrize(
    "save",
    [
        lambda config: json.dumps(config, indent="\t").encode(),
        lambda config: yaml.safe_dump(config).encode("utf-16"),
        lambda config: yaml.safe_dump(config).replace(" test\n", " 2026-12-25\n").encode(),
        lambda config: yaml.safe_dump(config).replace("https:", "HTTPS:").encode(),
        lambda config: f"kind: Config\ncurrent-context: gone\n{yaml.safe_dump(config)}".encode(),
        lambda config: f"{yaml.safe_dump(config)}---\ncurrent-context: gone\n".encode(),
    ],
    ids=["tabs", "utf-16", "dates", "capitals", "repeated keys", "two documents"],
)
def test_a_file_is_read_alike(server, folder, save):
    (folder / "config").write_bytes(save(document(server)))
    assert_both_are(server, "admin")


def test_a_faulty_file_stops_both(server):
    good = document(server)
    for change, cause in (
        ({"current-context": ""}, "no current-context"),
        ({"current-context": "gone"}, "no context 'gone'"),
        ({"clusters": None}, "no cluster 'test'"),
        ({"users": None}, "has no credentials"),
        ({"users": good["users"] * 2}, "two users named 'test'"),
        ({"kind": "Secret"}, "not a kubeconfig"),
    ):
        write(good | change)
        assert_both_refuse(server, cause)


def test_the_first_file_to_name_a_thing_wins_and_paths_are_its_own(server, folder, monkeypatch):
    def context(name, user):
        return {"name": name, "context": {"cluster": "test", "user": user}}

    write("", "empty")
    write({"current-context": "", "users": [{"name": "carol", "user": {"client-key": "x"}}]}, "keyless")
    write({"current-context": "mine", "users": [{"name": "carol", "user": CERTIFICATE}]}, "kube/users")
    elsewhere = document(server, cluster={"certificate-authority": "only-here.pem"})
    elsewhere["contexts"].append(context("mine", "carol"))
    elsewhere["users"].append({"name": "carol", "user": TOKEN | {"as": "mallory"}})
    write(elsewhere, "other/config")
    (folder / "ca.pem").rename("other/only-here.pem")
    write(document(server, cluster={"server": f"https://127.0.0.1:{free_port()}"}), "last")
    write("a: [", "broken")

    for files, username in (
        ("gone::empty:kube/users:other/config:last", "carol"),
        ("other/config:kube/users:last:other/config", "admin"),
        ("keyless:other/config", "admin"),
        ("~/last:other/config", "admin"),
    ):
        monkeypatch.setenv("KUBECONFIG", files)
        assert_both_are(server, username)
    assert_both_are(server, "mallory", context="mine")
    assert_both_refuse(server, "no context 'gone'", context="gone")
    for files, cause in (
        ("last:other/config", "last"),
        ("other/config:broken", "broken is not a kubeconfig: not valid YAML"),
        ("other/config:kube", "Is a directory"),
    ):
        monkeypatch.setenv("KUBECONFIG", files)
        assert_both_refuse(server, cause)


def test_the_option_names_one_file_and_the_default_is_in_the_home(server, folder, monkeypatch):
    write(document(server))
    write(document(server, CERTIFICATE), "kube/api:6443")
    assert_both_are(server, "carol", kubeconfig="kube/api:6443")
    assert_both_refuse(server, "takes one file", kubeconfig="gone:kube/config")
    assert_both_refuse(server, "no kubeconfig at gone", kubeconfig="gone")

    folder.rename(".kube")
    monkeypatch.setenv("KUBECONFIG", "")
    assert_both_are(server, "admin")


def test_a_plugin_is_told_the_same_and_its_messages_are_shown(server, folder, capfd):
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "billing"}}
    cluster = {"tls-server-name": "localhost", "extensions": [extension]}
    write(document(server, {"exec": PLUGIN | {"provideClusterInfo": True}}, cluster))

    assert_both_are(server, ROBOT)

    ours, theirs = map(json.loads, (folder / "runs").read_text().splitlines())
    assert ours == theirs
    assert ours["spec"]["cluster"]["config"] == {"audience": "billing"}
    assert capfd.readouterr().err == "Visit the login page\n"


@pytest.mark.parametrize(("mode", "typed"), [("IfAvailable", "open sesame"), ("Never", "")])
def test_a_plugin_may_read_the_terminal(server, folder, mode, typed):
    script = 'read -r word; echo "heard [$word] $KUBERNETES_EXEC_INFO" >&2; cat kube/answer'
    plugin = PLUGIN | {"command": "sh", "args": ["-c", script], "interactiveMode": mode}
    write(document(server, {"exec": plugin}))

    for command in ([*COMMAND, "audit"], [program("kubectl"), "get", "--raw", "/version"]):
        keyboard, terminal = pty.openpty()
        with os.fdopen(keyboard, "wb", buffering=0) as keys, os.fdopen(terminal) as stdin:
            keys.write(b"open sesame\n")
            said = subprocess.run(command, stdin=stdin, capture_output=True, text=True, timeout=120).stderr
        assert f"heard [{typed}]" in said
        assert f'"interactive":{json.dumps(bool(typed))}' in said


# Go never proxies loopback. It does not count this address as such, yet Linux connects it to loopback.
UNSPECIFIED = "0.0.0.0"


@pytest.mark.skipif(sys.platform != "linux", reason="needs 0.0.0.0 to lead to loopback")
@pytest.mark.parametrize(
    ("host", "environment", "proxied"),
    [
        ("api.mgmt.test", "HTTPS_PROXY=http://{proxy}", True),
        ("api.mgmt.test", "https_proxy={proxy}", True),
        ("api.mgmt.test", "HTTPS_PROXY={proxy} https_proxy={closed}", True),
        ("api.mgmt.test", "HTTPS_PROXY={proxy} NO_PROXY=gmt.test,.api.mgmt.test,mgmt.test:1,,/", True),
        ("127.0.0.1", "HTTPS_PROXY={proxy}", False),
        ("localhost", "HTTPS_PROXY={proxy}", False),
        (UNSPECIFIED, "HTTP_PROXY={proxy} ALL_PROXY={proxy}", False),
        (UNSPECIFIED, "HTTPS_PROXY={proxy} NO_PROXY=10.0.0.0/8,0.0.0.0:1,.0 no_proxy=*", True),
        (UNSPECIFIED, "HTTPS_PROXY={proxy} NO_PROXY=a.test,0.0.0.9/24", False),
        (UNSPECIFIED, "HTTPS_PROXY={proxy} no_proxy=0.0.0.0:{port}", False),
        (UNSPECIFIED, "HTTPS_PROXY={proxy} NO_PROXY=*", False),
    ],
)
def test_the_environment_chooses_the_same_proxy(server, monkeypatch, host, environment, proxied):
    address = f"{host}:{server.port}"
    write(document(server, cluster={"server": f"https://{address}", "tls-server-name": "localhost"}))
    with HttpProxy(server.port) as proxy:
        closed = f"127.0.0.1:{free_port()}"
        for setting in environment.format(proxy=proxy.address, closed=closed, port=server.port).split():
            monkeypatch.setenv(*setting.split("="))
        assert_both_are(server, "admin")
    assert proxy.targets == [address] * 2 * proxied


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_proxy_url_overrules_the_environment_and_may_log_in(server, monkeypatch, scheme):
    monkeypatch.setenv("HTTPS_PROXY", f"127.0.0.1:{free_port()}")
    monkeypatch.setenv("NO_PROXY", "*")
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    server.ca.issue_cert("127.0.0.1").configure_cert(tls)
    with HttpProxy(server.port, login="me:s3cr3t/€@", tls=tls if scheme == "https" else None) as proxy:
        write(document(server, cluster={"proxy-url": f"{scheme}://me:s3cr3t%2F%E2%82%AC%40@{proxy.address}"}))
        assert_both_are(server, "admin")
        assert len(proxy.targets) == 2

        write(document(server, cluster={"proxy-url": f"{scheme}://me:wrong-s3cr3t@{proxy.address}"}))
        assert_both_refuse(server, "the proxy answered 407 Proxy Authentication Required")


def test_plain_http_is_sent_no_credentials(server, folder):
    write(document(server), "kube/admin")
    port = free_port()
    front = [program("kubectl"), "--kubeconfig=kube/admin", "proxy", f"--port={port}"]
    with Process(front, folder / "front.log") as process, HttpProxy(port, login="me:pw") as proxy:
        eventually(lambda: "Starting to serve" in process.log)
        # The front would pass a token on, and the server would refuse this one.
        write(document(server, {"token": "wrong"}, {"server": f"127.0.0.1:{port}"}))
        assert_both_are(server, "admin")

        cluster = {"server": f"http://127.0.0.1:{port}", "proxy-url": f"http://me:pw@{proxy.address}"}
        write(document(server, {"token": "wrong", "as": "dana"}, cluster))
        assert_both_are(server, "dana")
        assert len(proxy.targets) == 2


@pytest.fixture
def eager_reloads(monkeypatch):
    monkeypatch.setattr(management_credentials, "_RELOAD_EVERY", 0)
    monkeypatch.setattr(management_credentials, "_LEAST_PAUSE_BETWEEN_RELOADS", 0)


@pytest.mark.usefixtures("eager_reloads")
async def test_a_plugin_runs_again_only_when_its_credentials_have_expired(server, folder):
    write(document(server, {"exec": PLUGIN}))
    answer(folder, token="old", expirationTimestamp="2020-01-01T00:00:00Z")
    async with Api(await management_endpoint(None, None)) as api:
        answer(folder, token=ADMIN_TOKEN)
        users = await asyncio.gather(*(server.ask(api) for _ in range(5)))

    assert [user["username"] for user in users] == ["admin"] * 5
    assert len((folder / "runs").read_text().splitlines()) == 2


@pytest.mark.usefixtures("eager_reloads")
async def test_a_running_exporter_keeps_the_newest_refresh_token(server):
    with Issuer(server.ca, EXPIRED_JWT) as issuer:
        write(document(server, oidc_user(issuer.url)))
        async with Api(await management_endpoint(None, None)) as api:
            issuer.id_token = server.robot_token
            assert (await server.ask(api))["username"] == ROBOT
    assert issuer.unused == {"refresh-s3cr3t++"}


@pytest.mark.usefixtures("eager_reloads")
async def test_a_renewed_certificate_gets_a_new_connection(server, folder):
    write(document(server, {"exec": PLUGIN}))
    answer(folder, **pem_pair(trustme.CA().issue_cert("stranger.test", common_name="stranger")))
    async with Api(await management_endpoint(None, None)) as api:
        assert "401" in await server.ask(api)
        (folder / "carol.answer").rename(folder / "answer")
        await server.ask(api)
        assert (await server.ask(api))["username"] == "carol"


@pytest.mark.usefixtures("eager_reloads")
async def test_a_running_exporter_follows_new_credentials_but_not_another_context(server):
    write(document(server))
    switched = document(server) | {"current-context": "other"}
    switched["contexts"].append({"name": "other", "context": {"cluster": "test", "user": "robot"}})
    switched["users"].append({"name": "robot", "user": {"tokenFile": "robot.token"}})
    moved = document(server, {"token": "for-another-server"}, {"server": "https://127.0.0.1:1"})
    async with Api(await management_endpoint(None, None)) as api:
        for content in (switched, moved, "half: [written"):
            write(content)
            assert (await server.ask(api))["username"] == "admin"
        write(document(server, {"tokenFile": "robot.token"}))
        assert (await server.ask(api))["username"] == ROBOT


def test_a_pod_uses_its_service_account_unless_a_context_is_chosen(server, folder, monkeypatch):
    mounted = "kubernetes_asyncio.config.incluster_config"
    monkeypatch.setattr(f"{mounted}.SERVICE_TOKEN_FILENAME", str(folder / "robot.token"))
    monkeypatch.setattr(f"{mounted}.SERVICE_CERT_FILENAME", str(folder / "ca.pem"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(server.port))

    assert server.ask_exporter()["username"] == ROBOT
    write("")
    assert server.ask_exporter()["username"] == ROBOT
    assert "no context 'gone'" in server.ask_exporter(context="gone")
    write(document(server))
    assert server.ask_exporter()["username"] == "admin"
