"""The explorer in headless Chromium, by keyboard, from a search to `update`."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

import jaxkg
from jaxkg.cli import main
from tests.answers.world import triples
from tests.server.conftest import MARKUP

BROWSERS = ("chromium", "chromium-browser", "google-chrome")
BROWSER = next(filter(None, map(shutil.which, BROWSERS)), None)
pytestmark = pytest.mark.skipif(not BROWSER, reason="Chromium is not installed")
expect.set_options(timeout=30_000)


@pytest.fixture
def page(server):
    """Afterwards, no script has failed and nothing was asked of another server."""
    faults, asked = [], []
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
        browser = playwright.chromium.launch(executable_path=BROWSER, args=flags)
        page = browser.new_page(base_url=server.url)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: asked.append(request.url))
        yield page
        browser.close()
    assert faults == []
    assert all(url.removeprefix("blob:").startswith(server.url) for url in asked)


def test_a_curators_decisions_reach_a_new_run(page, client, run, tmp_path):
    def press(*keys):
        expect(page.locator("button.row").first).to_be_visible()
        for key in keys:
            page.keyboard.press(key)

    page.goto("/")
    expect(page.locator("h1")).to_have_text("run")
    page.keyboard.type("/drug11")
    expect(page.get_by_role("option")).to_have_count(1)
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("DRUG11")
    page.get_by_label("Relation").select_option("binds")
    expect(page.locator("button.row .relation")).to_have_text(["binds"] * 10)
    expect(page.locator(".path .node").first).to_have_text("DRUG11")
    press("a", "r", "a", "u")
    page.reload()
    expect(page.locator(".stamp")).to_have_text(["Accepted", "Rejected"])
    offered = client.rows("predict", head="drug11", relation="binds")
    offered += client.rows("predict", tail="drug11", relation="binds")
    good, bad = triples(sorted(offered, key=lambda row: -row["probability"])[:2])

    page.set_viewport_size({"width": 360, "height": 700})
    page.goto("/#/errors?relation=%3Dregulates")
    expect(page.locator("button.row")).to_have_count(2)
    press("r")
    wrong = triples(client.rows("audit", relation="=regulates"))[0]
    page.get_by_role("link", name="Duplicates").click()
    page.locator("button.row", has_text=MARKUP).filter(has_text="DRUG00").click()
    assert page.locator("main img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    press("a")

    page.get_by_role("link", name="Decisions").click()
    for name in ("add.csv", "remove.csv"):
        with page.expect_download() as download:
            page.get_by_role("button", name=name).click()
        download.value.save_as(tmp_path / download.value.suggested_filename)
    files = [str(tmp_path / "add.csv"), f"--remove={tmp_path / 'remove.csv'}"]
    flags = [f"--out={tmp_path / 'new'}", "--train.max_steps=1"]
    assert main.run(["update", str(run.path), *files, *flags]) == 0

    def labels(dataset, ids):
        heads, tails = (dataset.entities.take(ids[:, end]) for end in (0, 2))
        return set(zip(heads, dataset.relations.take(ids[:, 1]), tails, strict=True))

    old, new = (
        labels(run.dataset, run.dataset.known),
        jaxkg.load(tmp_path / "new").dataset,
    )
    merged = {fact for fact in old if MARKUP in fact}
    assert labels(new, new.known) == (old | {good}) - merged - {wrong}
    assert bad in labels(new, new.known_false)

    page.goto("/#/entity?id=nobody")
    expect(page.get_by_role("alert")).to_contain_text("Unknown entity 'nobody'")
