"""`console` in a real browser, on PostgreSQL and behind a proxy."""

import json

from exporter.model.clusters import Node
from tests.support.browser import MARKUP, PHONE, first_column, fits, follow, sign_in
from tests.support.exporter import Console
from tests.support.pages import PrefixProxy
from tests.support.postgres import PASSWORD, Postgres
from tests.support.processes import eventually
from tests.unit.ledger.helpers import APRIL, T0, Ledger, reading
from tests.unit.showback.helpers import run

PRICES = {
    "currency": "USD",
    "rates": [{"from": "2025-01-01", "vcpu": {"price": 0.171, "per": 4}}],
    "accounts": {MARKUP: {"name": MARKUP + "n" * 200}},
}


def test_a_start_without_the_database_and_then_names_full_of_markup(new_page, tmp_path):
    def comes_to_show(place, words):
        """By itself, as time passes."""

        def check():
            # This cuts the script's rest short. A fake clock would count its leaps as the next page's load time.
            page.evaluate("if (dueAt < Infinity) dueAt = 0")
            assert words in page.inner_text(place)

        eventually(check, 60)

    def is_sound():
        return MARKUP in page.inner_text("main") and not page.locator("main img").count() and fits(page)

    (tmp_path / "prices.yaml").write_text(json.dumps(PRICES))
    (tmp_path / "token").write_text("s3cret")
    options = ("--prices", tmp_path / "prices.yaml", "--auth-token-file", tmp_path / "token")
    page = new_page(viewport=PHONE)
    with Postgres("fsync=off") as postgres:
        ledger = Ledger(postgres.fresh_database())
        odd = reading(8, id=MARKUP, namespace="n" * 63, account=MARKUP, nodes=[Node(MARKUP + "n" * 200, 16)])
        run(ledger, odd, ("n" * 63, "workers", {"vcpu": 2}))
        ledger.write(reading(4), T0, APRIL.end)
        ledger.database.close()
        postgres.stop()
        console = Console(tmp_path, "--ledger", ledger.location, *options)
        with console, PrefixProxy("/billing", console.wait_ready().url) as proxy:
            page.goto(f"{proxy.url}/accounts?period={APRIL}")
            sign_in(page, "s3cret")
            comes_to_show("main", "The ledger cannot be read")
            assert PASSWORD not in page.content()

            postgres.start()
            comes_to_show("main", "369.36 USD")  # 2,160 units
            assert is_sound()
            follow(page, MARKUP)
            comes_to_show("main", "Charges in USD")
            assert page.inner_text("tfoot .n") == "246.24 USD"
            assert "Nothing has been recorded since 1 May" not in page.inner_text("main")
            assert is_sound()
            page.click("#downloads summary")
            with page.expect_download() as download:
                page.get_by_role("link", name="Lines as CSV").click()
            assert "246.24" in download.value.path().read_text()

            follow(page, "Unbilled")
            comes_to_show("main", "Recovered")
            page.click("#episodes summary")
            assert (page.inner_text(".value"), is_sound()) == ("492.48 USD", True)
            follow(page, "History")
            comes_to_show("main", "acme/c1")
            assert (first_column(page, "clusters")[1], is_sound()) == ("acme/c1", True)
            follow(page, MARKUP)
            assert (page.locator(".bucket").count(), is_sound()) == (120, True)

            follow(page, "hypershift-exporter")
            assert page.url == f"{proxy.url}/accounts"
            comes_to_show("main", "Nothing has been recorded since 1 May")
            postgres.stop()
            comes_to_show("#outdated", "The ledger cannot be read")
            assert (page.inner_text("h1"), proxy.strays) == ("Accounts", [])
    assert "Traceback" not in console.log, console.log
