"""Chromium, and what a user does in it."""

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.programs import system_program

MARKUP = '<img src=x onerror="document.title=1">/?#{{7*7}}'
PHONE = {"width": 390, "height": 800}
# Browsers treat loopback addresses as secure. Under this name, one is plain HTTP like any other.
PLAIN_HOST = "pages.test"

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    arguments = ["--disable-quic", "--no-proxy-server", f"--host-resolver-rules=MAP {PLAIN_HOST} 127.0.0.1"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=system_program("chromium"), args=arguments)


@pytest.fixture
def new_page(browser):
    """No page may break its security policy or have a script fail."""
    pages, faults = [], []

    def new(**options):
        pages.append(page := browser.new_page(**options))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        return page

    yield new
    for page in pages:
        page.close()
    assert faults == []


def first_column(page, table):
    return [text.splitlines()[0] for text in page.locator(f"#{table} tbody td:first-child").all_inner_texts()]


def follow(page, name, role="link"):
    with page.expect_navigation():
        page.get_by_role(role, name=name).first.click()
    # On a busy machine, a page of the ledger first says that it is being worked out.
    expect(page.locator("main[data-refreshes=soon]")).to_have_count(0)


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    follow(page, "Sign in", "button")
