"""The status pages in a real browser."""

import json
import re

import pytest
from playwright.sync_api import sync_playwright

from tests.support.objects import hosted_cluster, node, owned_by, pod
from tests.support.programs import system_program

MARKUP = '<img src=x onerror="document.title=1">/?#'


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=system_program("chromium"), args=["--disable-quic"])


def first_column(page, table):
    return page.locator(f"#{table} tbody td:first-child").all_inner_texts()


def test_from_the_worst_cluster_to_its_history(browser, start_exporter):
    page = browser.new_page()
    page.goto(start_exporter("--demo").url)
    assert first_column(page, "clusters")[:2] == ["globex/globex-lab", "globex/globex-web"]

    page.get_by_role("link", name="globex-web").click()

    assert "ip-10-2-9-99" in page.inner_text("#findings")
    assert first_column(page, "parts") == ["Karpenter", "Pool globex-web-workers", "Unattributed"]
    assert "2 evicted (inodes)" in page.inner_text("#workloads")
    page.locator("svg .line").wait_for(state="attached")
    assert "h observed" in page.inner_text("#usage")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_is_readable(browser, start_exporter, scheme):
    def luminance(selector, name):
        colour = page.locator(selector).first.evaluate(f"element => getComputedStyle(element).{name}")
        channels = [((int(value) / 255 + 0.055) / 1.055) ** 2.4 for value in re.findall(r"\d+", colour)[:3]]
        return 0.05 + sum(
            weight * value for weight, value in zip((0.2126, 0.7152, 0.0722), channels, strict=True)
        )

    page = browser.new_page(color_scheme=scheme)
    page.goto(start_exporter("--demo", "--no-ledger").url)
    background = luminance(".scroll", "backgroundColor")
    assert (background < 0.5) == (scheme == "dark")
    for selector in ("td", "td a", "td .quiet", "td.bad", ".tag.stale_status"):
        darker, lighter = sorted((background, luminance(selector, "color")))
        assert lighter / darker >= 4.5, f"{selector} falls short of WCAG AA"


def test_500_clusters_are_searchable_and_names_stay_text(browser, start_exporter, tmp_path):
    clusters = [hosted_cluster(f"tenant-{number}") for number in range(499)] + [hosted_cluster("odd", MARKUP)]
    (tmp_path / "dump/hostedcluster-odd").mkdir(parents=True)
    (tmp_path / "dump/clusters.json").write_text(json.dumps(clusters))
    guest = [node(MARKUP), pod("p", metadata=owned_by(MARKUP, MARKUP))]
    (tmp_path / "dump/hostedcluster-odd/guest.json").write_text(json.dumps(guest))
    page = browser.new_page()
    page.goto(start_exporter("--from", tmp_path / "dump").url)
    assert (len(first_column(page, "clusters")), first_column(page, "clusters")[0]) == (500, f"{MARKUP}/odd")

    for query, found in (("TENANT-498", "clusters/tenant-498"), (MARKUP, f"{MARKUP}/odd")):
        page.get_by_role("searchbox").fill(query)
        with page.expect_navigation():
            page.get_by_role("button").click()
        assert (first_column(page, "clusters"), page.locator("img").count()) == ([found], 0)

    page.get_by_role("link", name="odd").click()
    assert MARKUP in page.inner_text("#findings")
    assert (first_column(page, "workloads"), page.locator("img").count()) == ([f"default/{MARKUP}"], 0)
