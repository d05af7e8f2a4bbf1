"""The HTML statement in a real browser."""

from playwright.sync_api import sync_playwright

from tests.support.processes import run_command
from tests.support.programs import system_program


def test_a_statement_loads_nothing_fits_a_phone_and_prints(tmp_path):
    assert run_command("report", "--demo", "--format", "html", "--split", tmp_path / "out").returncode == 0
    [path] = (tmp_path / "out").glob("*-acme.html")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=system_program("chromium"), args=["--disable-quic"]
        )
        page, requests = browser.new_page(viewport={"width": 390, "height": 800}), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        assert requests == [path.as_uri()]
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert page.inner_text(".due .total").split()[0] == page.inner_text(".charges .total .n")
        assert page.locator(".bars i.estimated").count() == 2, "one outage in each of two clusters"
        assert b"/Count 3" in page.pdf(format="A4")
