"""Signing in, the whole way: Chromium, oauth2-proxy and the console as the chart runs them, and a real provider."""

import contextlib
import re
import secrets
import ssl
import uuid

import pytest
import requests
import trustme
from joserfc import jws
from playwright.sync_api import expect

from tests.support.browser import follow
from tests.support.chart import of_console, pod_of, render, with_console
from tests.support.exporter import Console
from tests.support.oidc_provider.provider import CLIENT_ID, CLIENT_SECRET, PACKAGES, Provider, new_keys
from tests.support.processes import Process, eventually, free_port
from tests.support.programs import fetch

GROUPS = {
    "ann": ["acme-finance"],
    "sam": ["sre"],
    "nobody": [],
    "joiner": [*(str(uuid.uuid4()) for _ in range(200)), "acme-finance"],  # the most that Entra ID lists
}
SECRET = {"client-secret": CLIENT_SECRET, "cookie-secret": secrets.token_urlsafe(32)}
SHARED_TOKEN = "shared-s3cr3t"
BUTTON = "Sign in with your organisation's account"
REPORT = "/api/v1/report?period=last"


def report(page, proxy):
    """With the page's cookies. A navigation would also ask for an icon, which could refresh them at any later time."""
    return page.request.get(proxy.url + REPORT, timeout=120_000)


class Site:
    """The containers of the console's pod. Only their addresses and paths differ from the chart's."""

    def __init__(self, folder, stack):
        self._folder, self._stack = folder, stack
        self._ports = [free_port(), free_port()]
        self._authority = trustme.CA()
        callbacks = [f"https://127.0.0.1:{port}/oauth2/callback" for port in self._ports]
        self.provider = stack.enter_context(Provider(folder, self._authority, callbacks, GROUPS))
        self.ca_file = folder / "oidc/ca.crt"
        self._write_volumes()

        console, proxy = self._containers()
        _, _, *arguments = self._on_host(console["args"], {})  # Console has its own command and --listen.
        self.console = stack.enter_context(Console(folder, "--demo", *arguments))
        self.console.url = f"https://{self.console.address}"
        self.console.trust = ssl.create_default_context(cafile=self.ca_file)
        self.proxy = self._start_proxy(proxy)
        # A cookie holds for every port. So a visit to this proxy is like one after a minute to the other.
        self.refreshing_proxy = self._start_proxy(self._containers(refresh="1s")[1])
        self.url = self.proxy.url
        self.console.wait_ready(120)

    def _write_volumes(self):
        certificate = self._authority.issue_cert("127.0.0.1")
        for path, content in {
            "oidc/ca.crt": self._authority.cert_pem.bytes(),
            "tls/tls.crt": certificate.cert_chain_pems[0].bytes(),
            "tls/tls.key": certificate.private_key_pem.bytes(),
            "auth/token": SHARED_TOKEN.encode(),
        }.items():
            (self._folder / path).parent.mkdir(exist_ok=True)
            (self._folder / path).write_bytes(content)

    def _containers(self, **proxy):
        oidc = {
            "issuer": self.provider.url,
            "clientId": CLIENT_ID,
            "staffGroups": ["sre"],
            "ca": self.ca_file.read_text(),
            "proxy": {"secretName": "oidc", "scopes": ["openid", "email", "groups"], **proxy},
        }
        values = with_console(oidc=oidc, authToken={"secretName": "token"})
        return pod_of(of_console(render(self._folder, **values)))["spec"]["containers"]

    def _on_host(self, arguments, addresses):
        for old, new in ({"/etc/hypershift-exporter": str(self._folder)} | addresses).items():
            arguments = [argument.replace(old, new) for argument in arguments]
        return arguments

    def _start_proxy(self, container):
        address = f"127.0.0.1:{self._ports.pop()}"
        addresses = {"=:4180": f"={address}", "127.0.0.1:8080": self.console.address}
        command = [fetch(PACKAGES) / "oauth2-proxy", *self._on_host(container["args"], addresses)]
        env = {
            variable["name"]: SECRET[variable["valueFrom"]["secretKeyRef"]["key"]]
            for variable in container["env"]
        }
        proxy = self._stack.enter_context(Process(command, self._folder / f"proxy-{address}.log", env=env))
        proxy.url = f"https://{address}"
        probe = container["readinessProbe"]["httpGet"]
        proxy.probe = f"{probe['scheme'].lower()}://{address}{probe['path']}"
        eventually(lambda: self.get(proxy.probe).ok)
        return proxy

    def get(self, url, token=None):
        """As a script does."""
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return requests.get(url, headers=headers, verify=self.ca_file, timeout=120)

    def sign_in(self, page, user):
        """From the proxy's page."""
        follow(page, BUTTON, "button")
        page.get_by_label("User").fill(user)
        follow(page, "Log in", "button")

    def refresh(self, page):
        """Have the proxy trade the page's tokens for new ones, and return the status of that visit."""
        before = len(self.provider.issued)

        def visit():
            reply = report(page, self.refreshing_proxy)
            assert "__Host-" in reply.headers.get("set-cookie", "")
            assert len(self.provider.issued) > before
            return reply.status

        return eventually(visit, interval=0.3)

    @property
    def logs(self):
        return "".join(process.log for process in (self.console, self.proxy, self.refreshing_proxy))


@pytest.fixture(scope="module")
def running_site(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        yield Site(tmp_path_factory.mktemp("oidc"), stack)


@pytest.fixture
def site(running_site):
    """After each test, no log may hold a secret, a token or a code."""
    yield running_site
    running_site.provider.reset()
    kinds = ("id_token", "access_token", "refresh_token", "code", "code_verifier")
    issued = [answer[kind] for answer in running_site.provider.issued for kind in kinds if kind in answer]
    logs = running_site.logs
    assert [secret for secret in (*issued, *SECRET.values(), SHARED_TOKEN) if secret in logs] == []
    assert "Traceback" not in logs, logs


@pytest.fixture
def open_as(site, new_page):
    def open_as(user, path="/accounts?period=last"):
        page = new_page(ignore_https_errors=True)
        page.goto(site.url + path)
        site.sign_in(page, user)
        return page

    return open_as


def session_cookies(page):
    return [cookie for cookie in page.context.cookies() if cookie["name"].startswith("__Host-")]


def accounts_in(reply):
    return {statement["account"] for statement in reply.json()["accounts"]}


def expect_user(page, user):
    expect(page.locator("header .user")).to_have_text(f"{user}@example.test")


def test_a_customer_comes_back_to_its_link_and_sees_no_other_account(site, open_as):
    link = "/accounts/acme?period=last"

    page = open_as("ann", link)

    assert page.url == site.url + link
    assert site.provider.issued[-1]["code_verifier"]
    assert b'"nonce"' in jws.extract_compact(site.provider.issued[-1]["id_token"].encode()).payload
    expect_user(page, "ann")
    expect(page.locator("h1")).to_contain_text("Acme Ltd")
    [cookie] = session_cookies(page)
    assert (cookie["secure"], cookie["httpOnly"], cookie["sameSite"]) == (True, True, "Lax")
    assert accounts_in(report(page, site.proxy)) == {"acme"}

    def answer_for(account):
        page.goto(f"{site.url}/accounts/{account}?period=last")
        expect(page.locator("main[data-refreshes=soon]")).to_have_count(0)
        return re.sub(f"{account}|Ledger read .*", "*", page.inner_text("main"))

    assert answer_for("globex") == answer_for("nonesuch")
    assert "no usage and no charges of this account" in page.inner_text("main")
    assert page.goto(f"{site.url}/unbilled").status == 403


def test_a_user_with_no_group_is_told_so_and_can_switch_to_staff_who_see_all(site, open_as):
    page = open_as("nobody")

    expect(page.get_by_role("alert")).to_contain_text("nobody@example.test is in no group that may see")

    follow(page, BUTTON)
    site.sign_in(page, "sam")
    expect_user(page, "sam")
    assert accounts_in(report(page, site.proxy)) == {"acme", "globex", "initech"}


def test_a_refresh_keeps_the_session_and_brings_the_users_new_groups(site, open_as):
    page = open_as("ann")

    assert site.refresh(page) == 200

    site.provider.change(groups={"ann": []})
    assert site.refresh(page) == 403


def test_after_signing_out_a_copy_of_the_cookie_is_worthless_and_signing_in_again_works(
    site, open_as, new_page
):
    page, copy = open_as("ann"), new_page(ignore_https_errors=True)
    copy.context.add_cookies(session_cookies(page))
    assert report(copy, site.proxy).status == 200

    follow(page, "Sign out", "button")

    assert session_cookies(page) == []
    assert report(copy, site.proxy).status == 401
    assert site.refresh(copy) == 401
    site.sign_in(page, "ann")
    expect_user(page, "ann")
    assert site.refresh(copy) == 401


def test_scripts_get_through_with_a_token_of_either_kind(site, open_as):
    open_as("ann")
    id_token = site.provider.issued[-1]["id_token"]

    answers = [site.get(site.url + REPORT, token) for token in (id_token, SHARED_TOKEN, "wrong", None)]

    assert [answer.status_code for answer in answers] == [200, 200, 401, 401]
    assert [accounts_in(answer) for answer in answers[:2]] == [{"acme"}, {"acme", "globex", "initech"}]


def test_a_user_with_many_groups_gets_in_and_out(site, open_as):
    page = open_as("joiner")

    expect_user(page, "joiner")
    assert sum(len(cookie["value"]) for cookie in session_cookies(page)) > 8190  # aiohttp's own limit
    assert site.refresh(page) == 200
    follow(page, "Sign out", "button")
    assert session_cookies(page) == []


def test_a_callback_that_is_opened_again_leaves_its_code_and_the_cookie_out_of_the_log(site, new_page):
    page, visited = new_page(ignore_https_errors=True), []
    page.on("request", lambda request: visited.append(request.url))
    page.goto(site.url)
    site.sign_in(page, "ann")
    [callback] = [url for url in visited if url.startswith(f"{site.url}/oauth2/callback")]

    assert page.goto(callback).status == 403

    [cookie] = session_cookies(page)
    assert "A request was refused" in site.logs
    assert cookie["value"] not in site.logs


def test_the_keys_rotate_while_a_user_is_signed_in(site, open_as):
    page = open_as("ann")
    old_token = site.provider.issued[-1]["id_token"]

    site.provider.change(keys=new_keys())

    assert site.refresh(page) == 200
    assert site.get(site.url + REPORT, old_token).status_code == 401


def test_while_the_issuer_is_down_users_go_on_as_long_as_their_tokens_last(site, open_as):
    lasting, expiring = open_as("ann"), open_as("sam")
    site.provider.change(lifetime=2)
    site.refresh(expiring)

    site.provider.change(lifetime=3600, isDown=True)

    eventually(lambda: report(expiring, site.refreshing_proxy).status == 401, interval=0.3)
    failures = site.logs.count("Unable to refresh session")
    assert report(lasting, site.refreshing_proxy).status == 200
    assert site.logs.count("Unable to refresh session") > failures

    site.provider.change(isDown=False)
    assert site.refresh(lasting) == 200


def test_a_proxy_that_starts_while_the_issuer_is_down_says_why_it_ends_and_works_when_restarted(
    site, open_as
):
    site.provider.change(isDown=True)
    site.proxy.kill()

    site.proxy.start()

    assert site.proxy.popen.wait(60) != 0
    assert "failed to discover OIDC configuration" in site.proxy.log
    assert site.console.get("/readyz") == b"ok\n"
    site.provider.change(isDown=False)
    site.proxy.start()
    eventually(lambda: site.get(site.proxy.probe).ok)
    expect_user(open_as("ann"), "ann")
