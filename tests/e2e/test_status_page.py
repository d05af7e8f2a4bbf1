"""The pages in a real browser."""

import csv
import json
import re
import ssl
from decimal import Decimal

import psycopg
import pytest
import trustme
from playwright.sync_api import expect

from tests.support.browser import MARKUP, PHONE, PLAIN_HOST, first_column, fits, follow, sign_in
from tests.support.exporter import Exporter
from tests.support.kube import ADMIN_TOKEN
from tests.support.objects import hosted_cluster, karpenter_node, node, node_pool, owned_by, pod
from tests.support.pages import PrefixProxy
from tests.support.postgres import PASSWORD, Postgres
from tests.support.processes import eventually
from tests.support.proxy import FaultyProxy

LEDGER_PAGES = ("/accounts", "/accounts/globex", "/unbilled", "/history")


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with Exporter(tmp_path_factory.mktemp("demo"), "--demo") as exporter:
        yield exporter.wait_ready()
    assert "Traceback" not in exporter.log, exporter.log


def test_from_the_worst_cluster_to_its_history_without_javascript(new_page, demo):
    page = new_page(java_script_enabled=False)
    page.goto(demo.url)
    assert first_column(page, "clusters")[:3] == ["globex/globex-lab", "globex/globex-web", "acme/acme-ml"]
    follow(page, "Unbilled vCPUs")
    assert (first_column(page, "clusters"), page.url) == (
        ["globex/globex-web"],
        f"{demo.url}/?show=unbilled&sort=-unbilled",
    )

    # Four units, at whichever tier is found to be reached.
    eventually(lambda: page.reload() and re.search(r"0\.(48|64)\sEUR an hour", page.inner_text(".cards")))
    follow(page, "globex-web")
    assert "ip-10-2-9-99" in page.inner_text("#findings")
    assert first_column(page, "parts") == ["Karpenter", "Pool globex-web-workers", "Unattributed"]
    assert "2 evicted (inodes)" in page.inner_text("#workloads")

    page.click(".months [rel=prev]")
    follow(page, "instance type")
    assert re.search(r"\?period=\d{4}-\d\d&by=instance_type", page.url)
    assert "m6i.2xlarge" in page.inner_text("#groups")
    assert "3.7 h estimated" in page.inner_text("#usage")
    assert page.locator(".mark.unbilled").count() == 1


def test_from_the_accounts_to_a_closed_statement_and_its_downloads(new_page, demo):
    def downloaded(title):
        page.click("#downloads summary")
        with page.expect_download() as download:
            page.get_by_role("link", name=title).click()
        return download.value.path().read_text()

    page = new_page()
    page.goto(demo.url)
    follow(page, "Accounts")
    page.click("#months summary")
    follow(page, "closed")
    follow(page, "Acme Ltd")
    total = page.inner_text("tfoot .n").split()[0]
    exact = Decimal(total.replace(",", ""))
    assert [Decimal(each["total"]) for each in json.loads(downloaded("Statement as JSON"))["accounts"]] == [
        exact
    ]
    assert "One faulty Node is not charged" in page.inner_text("#problems")
    page.locator(".bucket").nth(8).hover()
    expect(page.locator(".tip")).to_contain_text(re.compile(r"^9 \w+, partly amended"))

    follow(page, "label team")
    rows = list(csv.DictReader(downloaded("Showback as CSV").splitlines()))
    assert sum(Decimal(row["amount"]) for row in rows) == exact
    assert (
        "research" in first_column(page, "showback"),
        "research" in {row["label:team"] for row in rows},
    ) == (True, True)

    follow(page, "Unbilled")
    assert page.inner_text("#episodes .tag") == "Recovered"
    page.go_back()
    page.click("#downloads summary")
    follow(page, "Statement to print")
    assert page.inner_text(".due .total").split()[0] == total


def test_a_phone_shows_every_figure_and_the_plot_gives_its_values(new_page, demo):
    page = new_page(viewport=PHONE)
    for path in (*LEDGER_PAGES, "/", "/workloads", "/nowhere", "/clusters/globex/globex-web"):
        page.goto(demo.url + path)
        assert fits(page), path
    with page.expect_navigation():
        page.click(".months [rel=prev]")
    assert page.locator(".plot text").first.bounding_box()["height"] >= 11

    page.locator(".bucket").nth(18 * 4).hover()
    expect(page.locator(".tip")).to_contain_text(re.compile(r"19 \w+ 00:00 to .*Unbilled vCPUs16"))
    page.locator(".plot").press("ArrowRight")
    expect(page.locator(".tip")).to_contain_text(re.compile(r"^19 \w+ 06:00 to"))


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_is_readable(new_page, demo, scheme):
    def luminance(colour):
        channels = [((int(value) / 255 + 0.055) / 1.055) ** 2.4 for value in re.findall(r"\d+", colour)[:3]]
        return 0.05 + sum(
            weight * value for weight, value in zip((0.2126, 0.7152, 0.0722), channels, strict=True)
        )

    colours = """elements => elements.filter(each => each.innerText?.trim()).map(each => {
        let behind = each;
        while (getComputedStyle(behind).backgroundColor === "rgba(0, 0, 0, 0)") behind = behind.parentElement;
        return [getComputedStyle(each).color, getComputedStyle(behind).backgroundColor];
    })"""
    page = new_page(color_scheme=scheme)
    for path in ("/", "/clusters/acme/acme-ml", *LEDGER_PAGES):
        page.goto(demo.url + path)
        for pair in set(map(tuple, page.locator("body *").evaluate_all(colours))):
            text, background = map(luminance, pair)
            assert (background < 0.5) == (scheme == "dark")
            assert max(text, background) / min(text, background) >= 4.5, f"{pair} falls short of WCAG AA"


def test_an_open_page_renews_itself_and_says_when_it_cannot(new_page, demo):
    page = new_page()
    page.clock.install()
    page.goto(demo.url)
    page.click("#key summary")
    page.evaluate("document.querySelector('h1').textContent = 'old'")
    page.clock.fast_forward("30:00")
    expect(page.locator("h1")).to_have_text("Fleet")
    expect(page.locator("#key dl")).to_be_visible()

    page.context.set_offline(True)
    page.clock.fast_forward("30:00")
    expect(page.locator("#outdated")).to_contain_text("does not answer")
    expect(page.locator("#age")).to_have_text(", 30 min ago")


def test_renewing_goes_on_after_a_search_and_back_and_keeps_the_focus(new_page, demo):
    page = new_page()
    page.clock.install()
    page.goto(demo.url)
    page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="Skip to the content")).to_be_focused()
    page.get_by_role("searchbox").fill("acme")
    follow(page, "Search", "button")
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("")

    link = page.get_by_role("link", name="acme-ml", exact=True)
    link.focus()
    page.evaluate(
        "document.querySelector('h1').textContent = 'old'; document.querySelector('tbody tr').remove()"
    )
    page.clock.fast_forward("30:00")
    expect(page.locator("h1")).to_have_text("Fleet")
    expect(link).to_be_focused()

    page.get_by_role("searchbox").fill("half a wo")
    page.clock.fast_forward("30:00")
    expect(page.locator("#outdated")).to_contain_text("while you edit")


def test_500_clusters_are_searchable_and_names_stay_text(new_page, start_exporter, tmp_path):
    clusters = [hosted_cluster(f"tenant-{number}") for number in range(499)] + [hosted_cluster("odd", MARKUP)]
    (tmp_path / "dump/hostedcluster-odd").mkdir(parents=True)
    (tmp_path / "dump/clusters.json").write_text(json.dumps([*clusters, node_pool(MARKUP, "odd", MARKUP)]))
    guest = [node(MARKUP), node("n" * 253), pod("p", metadata=owned_by(MARKUP, MARKUP))]
    (tmp_path / "dump/hostedcluster-odd/guest.json").write_text(json.dumps(guest))
    page = new_page(viewport=PHONE)
    page.goto(start_exporter("--from", tmp_path / "dump").url)
    assert (first_column(page, "clusters")[0], fits(page)) == (f"{MARKUP}/odd", True)
    page.locator(".pager").scroll_into_view_if_needed()
    expect(page.locator("#clusters thead")).to_be_in_viewport()
    follow(page, "Last")
    assert "401\N{EN DASH}500 of 500" in page.inner_text(".pager")

    for query, found in (("TENANT-498", "clusters/tenant-498"), (MARKUP, f"{MARKUP}/odd")):
        page.get_by_role("searchbox").fill(query)
        follow(page, "Search", "button")
        assert (first_column(page, "clusters"), page.locator("main img").count()) == ([found], 0)

    follow(page, "odd")
    eventually(lambda: page.reload() and page.locator(".bucket").count() > 0)
    page.locator(".bucket").last.hover()
    for place in ("#findings", "#groups", ".tip"):
        assert MARKUP in page.inner_text(place)
    assert first_column(page, "workloads") == [f"default/{MARKUP}"]
    assert (page.locator("main img").count(), fits(page)) == (0, True)


def test_signing_in_and_out_behind_a_prefix_on_two_replicas(new_page, start_exporter, tmp_path):
    (tmp_path / "token").write_text("first-s3cret")
    arguments = ("--demo", "--no-ledger", "--auth-token-file", tmp_path / "token")
    replicas = [start_exporter(*arguments, wait=False) for _ in range(2)]
    urls = [replica.wait_ready().url for replica in replicas]
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    trustme.CA().issue_cert(PLAIN_HOST).configure_cert(tls)
    prefix = "/api/v1/namespaces/billing/services/exporter:8080/proxy"

    with PrefixProxy(prefix, *urls, tls=tls) as secure, PrefixProxy(prefix, *urls) as plain:
        for proxy in (secure, plain):
            url, page = proxy.url.replace("127.0.0.1", PLAIN_HOST), new_page(ignore_https_errors=True)
            page.goto(f"{url}/clusters/acme/acme-ml?workloads_show=trouble")
            sign_in(page, "wrong-s3cret")
            sign_in(page, "first-s3cret")
            assert page.url == f"{url}/clusters/acme/acme-ml?workloads_show=trouble"
            [cookie] = (each for each in page.context.cookies() if not each["name"].endswith("_form"))
            assert (cookie["path"], cookie["httpOnly"], cookie["secure"]) == (prefix, True, proxy is secure)

            follow(page, "Fleet")
            assert (page.url, len(first_column(page, "clusters"))) == (f"{url}/", 5)
            page.goto(
                f'data:text/html,<form method="post" action="{url}/sign-out"><button>Go</button></form>'
            )
            follow(page, "Go", "button")
            assert "sent from another site" in page.inner_text("main")
            follow(page, "Back to the start")
            follow(page, "Sign out", "button")
            page.goto(f"{url}/workloads")
            sign_in(page, "first-s3cret")
            assert page.inner_text("h1") == "Workloads"
            assert set(proxy.strays) <= {"/favicon.ico"}

        (tmp_path / "token").write_text("second-s3cret")
        eventually(lambda: page.reload().status == 401)
    assert "s3cret" not in "".join(replica.log for replica in replicas)


def test_a_start_during_an_outage_and_then_a_hung_database(new_page, world, start_exporter):
    def shows(words):
        return eventually(lambda: page.reload() and words in page.inner_text("main"))

    world.add_cluster()
    world.guest.apply(
        *karpenter_node("a", 8), node("stray", 16), pod("p", metadata=owned_by("Job", MARKUP[:38]))
    )
    page = new_page()
    with Postgres("fsync=off") as postgres, FaultyProxy(world.management.port) as proxy:
        ledger = postgres.fresh_database()
        proxy.black_hole()
        kubeconfig = world.write_kubeconfig("proxied", ADMIN_TOKEN, proxy.url)
        exporter = start_exporter(
            "--kubeconfig", kubeconfig, "--ledger", ledger, "--stale-after", "3s", wait=False
        )
        eventually(lambda: exporter.get("/healthz"))
        page.goto(exporter.url)
        assert "nothing is known" in page.inner_text("main")
        assert page.locator(".card").count() == 0
        assert page.goto(f"{exporter.url}/clusters/clusters/c1").status == 503
        assert "has not been listed yet" in page.inner_text("main")

        proxy.heal()
        proxy.reset()
        shows("Averages over")
        shows(MARKUP[:38])
        assert page.locator(".value").all_inner_texts()[:3] == ["8", "24", "16"]
        assert (page.locator("main img").count(), PASSWORD in page.content()) == (0, False)
        here = page.url
        follow(page, "clusters")
        shows("Who held the capacity")
        assert first_column(page, "clusters") == ["clusters/c1"]

        proxy.black_hole()
        page.goto(here)
        shows("These are the last known values")
        assert page.goto(f"{exporter.url}/clusters/clusters/newer").status == 503
        follow(page, "Look in the ledger")
        proxy.heal()
        proxy.reset()
        exporter.expect("cluster_vcpus", 8)
        page.goto(here)

        with psycopg.connect(ledger) as holder, psycopg.connect(ledger, autocommit=True) as watcher:
            holder.execute("LOCK TABLE closings")
            page.evaluate("void fetch(location.href).catch(() => {})")
            waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted AND relation = 'closings'::regclass"
            eventually(lambda: watcher.execute(waiting).fetchone()[0] > 0)
            assert exporter.scrape().value("cluster_vcpus") == 8
            assert exporter.terminate() == 0
