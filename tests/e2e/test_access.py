"""Who gets in, with tokens that a real API server reviews."""

import re

import pytest
import requests

from tests.support.browser import follow, sign_in
from tests.support.exporter import Console, Exporter, Series
from tests.support.kube import ADMIN_TOKEN, may_read
from tests.support.pages import BROWSER, PrefixProxy
from tests.support.processes import eventually, free_port

SCRAPES = ("/metrics", "/metrics/billing", "/metrics/workloads")
OTHERS = ("/", "/workloads", "/api/v1/clusters", "/api/v1/openapi.json")
MAY_REVIEW = may_read("tokenreviews", "subjectaccessreviews", verbs=["create"])


def may_get(resource, **more):
    return [{"apiGroups": ["hypershift-exporter.io"], "resources": [resource], "verbs": ["get"], **more}]


def get(server, path, token=None, **headers):
    bearer = {"Authorization": f"Bearer {token}"} if token else {}
    return requests.get(server.url + path, headers=bearer | headers, timeout=60)


def statuses(server, paths, token):
    return {get(server, path, token).status_code for path in paths}


def test_each_identity_gets_just_what_rbac_gives_it(world, start_exporter, tmp_path):
    api = world.management
    world.add_cluster()
    own = api.account("exporter", may_read("hostedclusters", "nodepools", "configmaps") + MAY_REVIEW)
    tokens = {
        "nobody": api.account("nobody", may_read("pods")),
        "scraper": api.account("scraper", may_get("metrics")),
        "staff": api.account("staff", may_get("accounts")),
        "namespace admin": api.account("tenant", may_read("*", verbs=["*"]), namespace="clusters"),
        "customer": api.account("customer", may_get("accounts", resourceNames=["acme"])),
        "cluster admin": ADMIN_TOKEN,
        "shared": "shared-s3cret",
        "wrong": "wrong-s3cret",
    }
    (tmp_path / "token").write_text(tokens["shared"])
    exporter = start_exporter(
        *("--kubeconfig", world.write_kubeconfig("reviewer", own), "--no-guests", "--workloads", "none"),
        *(
            "--auth-kubernetes",
            "--auth-token-file",
            tmp_path / "token",
            "--no-ledger",
            "--log-level",
            "debug",
        ),
    )

    assert {
        who: (*statuses(exporter, SCRAPES, token), *statuses(exporter, OTHERS, token))
        for who, token in (tokens | {"anonymous": None}).items()
    } == {
        "nobody": (403, 403),
        "scraper": (200, 403),
        "staff": (403, 200),
        "namespace admin": (403, 403),
        "customer": (403, 200),
        "cluster admin": (200, 200),
        "shared": (200, 200),
        "wrong": (401, 401),
        "anonymous": (401, 401),
    }
    assert Series(get(exporter, "/metrics/billing", tokens["scraper"]).text).by("name", "cluster_vcpus") == {
        "c1": 0
    }
    assert get(exporter, "/accounts", tokens["scraper"]).text == (
        "the user system:serviceaccount:default:scraper may not get accounts.hypershift-exporter.io\n"
    )
    assert not any(token in exporter.log for token in (own, *tokens.values()))


def test_a_customer_has_the_accounts_that_a_cluster_role_names(world, tmp_path):
    """The console's own identity is a client certificate, which the API server would prefer to a token."""
    api = world.management
    two = api.account("two", may_get("accounts", resourceNames=["acme", "initech"]))
    own_namespace = api.account(
        "self-made", may_get("accounts", resourceNames=["globex"]), namespace="default"
    )
    (tmp_path / "admin").write_text(api.kubeconfig())
    with Console(tmp_path, "--demo", "--auth-kubernetes", "--kubeconfig", tmp_path / "admin") as console:
        path = "/api/v1/usage?period=last&by=account"
        rows = get(console.wait_ready(), path, two).json()["rows"]
        assert [row["account"] for row in rows] == ["acme", "initech"]
        assert get(console, path, own_namespace).status_code == 403
    assert re.search(
        r"request .*period='last'.*status=200.*user='system:serviceaccount:default:two'", console.log
    )


def test_a_browser_signs_in_to_two_servers_and_comes_back_to_its_link(world, new_page, tmp_path):
    api = world.management
    kubeconfig = world.write_kubeconfig("console", api.account("console", MAY_REVIEW))
    staff, scraper = api.account("staff", may_get("accounts")), api.account("scraper", may_get("metrics"))
    arguments = ("--demo", "--auth-kubernetes", "--kubeconfig", kubeconfig)
    with (
        Console(tmp_path, *arguments) as first,
        Exporter(tmp_path, *arguments) as second,
        PrefixProxy("/billing", first.wait_ready().url, second.wait_ready().url) as proxy,
    ):
        page, statement = new_page(), f"{proxy.url}/api/v1/report?forecast&account=acme&format=html"
        assert page.goto(statement).status == 401
        sign_in(page, scraper)
        assert "scraper may not get accounts" in page.get_by_role("alert").inner_text()
        sign_in(page, f" {staff} ")
        assert (page.url, "acme" in page.inner_text("body")) == (statement, True)
        assert [page.goto(f"{proxy.url}/api/v1/openapi.json").status for _ in range(2)] == [200, 200]

        page.goto(f"{proxy.url}/history")
        follow(page, "Sign out", "button")
        assert [cookie["name"] for cookie in page.context.cookies()] == ["hypershift_exporter_form"]
        page.goto(f"{proxy.url}/api/v1/report?forecast&format=csv")
        page.get_by_label("Token").fill(staff)
        with page.expect_download(timeout=60_000) as download:
            page.get_by_role("button", name="Sign in").click()
        assert "acme" in download.value.path().read_text()
    assert not any(word in first.log + second.log for word in (staff, scraper, "Traceback"))


@pytest.mark.parametrize("cause", ["no reply from https://127.0.0.1", "system:auth-delegator"])
def test_without_reviews_it_fails_closed_and_says_why(world, start_exporter, tmp_path, cause):
    away = f"https://127.0.0.1:{free_port()}" if "reply" in cause else None
    kubeconfig = world.write_kubeconfig("weak", world.management.account("weak", may_read("pods")), away)
    (tmp_path / "token").write_text("shared-s3cret")
    exporter = start_exporter(
        *("--demo", "--no-ledger", "--auth-kubernetes", "--kubeconfig", kubeconfig),
        *("--auth-token-file", tmp_path / "token"),
    )
    for path, headers in (("/metrics", {}), ("/api/v1/clusters", {}), ("/", BROWSER)):
        reply = get(exporter, path, ADMIN_TOKEN, **headers)
        assert (reply.status_code, reply.headers["Retry-After"], cause in reply.text) == (503, "5", True)
    assert (get(exporter, "/metrics").status_code, get(exporter, "/", "shared-s3cret").status_code) == (
        401,
        200,
    )
    eventually(lambda: cause in exporter.log)
    assert ADMIN_TOKEN not in exporter.log
