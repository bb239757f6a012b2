"""The validator and the status page in headless Chromium."""

import json

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.system.programs import fetch, program
from tests.validator.cards import EXAMPLE, SKILL, card

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def visit(browser):
    """Opens a URL. The test fails on a script error, a breach of the policy, or a request to another host."""
    contexts, faults = [], []

    def visit(url, **options):
        contexts.append(browser.new_context(**options))
        page, origin = contexts[-1].new_page(), "/".join(url.split("/")[:3])
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "Failed to load" in message.text or faults.append(message.text))
        page.on("request", lambda request: request.url.startswith(origin) or faults.append(request.url))
        page.goto(url)
        return page

    yield visit
    for context in contexts:
        context.close()
    assert faults == []


def paste(page, text):
    page.get_by_label("Domain, card URL or card JSON").fill(text)
    page.keyboard.press("Control+Enter")


def fits_its_width(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_pasted_cards(start_gateway, visit):
    page = visit(start_gateway().url + "/validate")

    paste(page, json.dumps(EXAMPLE))
    expect(page.get_by_role("img", name="Grade B, 79 of 100")).to_be_visible()
    expect(page.locator(".group.warning li")).to_have_count(3)
    expect(page.locator(".group.tip li")).to_have_count(3)
    expect(page.locator("#facts")).to_contain_text("A 1.0 client needs supportedInterfaces.")

    paste(page, '{\n  "name": "x"\n  "url": 1\n}')
    page.get_by_role("button", name="line 3, column 3").click()
    selected = page.locator("#input").evaluate("box => box.value.slice(box.selectionStart, box.selectionEnd)")
    assert selected == '"url": 1'


def test_markup_in_a_card_stays_text_and_fits_a_phone(start_gateway, site, visit):
    url, folder = site
    hostile = card(
        name=MARKUP + "w" * 200, url=MARKUP, skills=[SKILL | {"id": MARKUP}] * 2, securitySchemes={MARKUP: 1}
    )
    (folder / ".well-known/agent-card.json").write_text(json.dumps(hostile))
    gateway = start_gateway("--internal", "127.0.0.1")
    page = visit(gateway.url + "/validate", viewport={"width": 360, "height": 700}, color_scheme="dark")

    for text in (json.dumps(hostile), url):
        paste(page, text)
        expect(page.locator("#summary")).to_be_focused()
        expect(page.locator("#name")).to_contain_text(MARKUP)
        expect(page.locator("#issues")).to_contain_text(MARKUP)
        expect(page.locator("main img, main b")).to_have_count(0)
        assert fits_its_width(page)

    fetch(f"{gateway.url}/agents/{url.removeprefix('http://')}/")
    page.get_by_role("link", name="Agents").click()
    page.locator("summary").click()
    expect(page.locator("details p")).to_contain_text("<b>bold</b>")
    expect(page.locator("main img, main b")).to_have_count(0)
    assert fits_its_width(page)


def test_live_result_by_keyboard_has_a_url_to_share(start_gateway, visit):
    gateway = start_gateway("--demo", config={"limits": {"validations": "2/hour"}})
    page = visit(gateway.url + "/validate")

    expect(page.locator("#input")).to_be_focused()
    page.keyboard.type("demo\n")
    expect(page.locator("#facts")).to_contain_text("task not found")
    page.keyboard.press("Tab")
    expect(page.get_by_role("button", name="Copy link")).to_be_focused()
    assert page.url == f"{gateway.url}/validate?url=demo"

    shared = visit(page.url)
    expect(shared.locator("#name")).to_have_text("Demo")
    shared.reload()
    expect(shared.get_by_role("alert")).to_contain_text("rate_limited")


def test_status_page_needs_no_script(start_gateway, visit):
    gateway = start_gateway("--demo")
    fetch(f"{gateway.url}/agents/demo/")
    page = visit(gateway.url, java_script_enabled=False)

    expect(page.get_by_role("row", name="demo")).to_contain_text("jsonrpc-0.3")
    page.get_by_role("link", name="Resolution of demo").click()
    expect(page.locator("body")).to_contain_text('"dialect":"jsonrpc-0.3"')


def test_key_given_to_the_status_page_carries_over_to_the_grade(start_gateway, visit):
    gateway = start_gateway("--demo", config={"callers": {"me": {"key": "key-of-me", "agents": ["demo"]}}})
    page = visit(gateway.url, http_credentials={"username": "me", "password": "key-of-me"})

    page.get_by_role("link", name="Grade of demo").click()
    expect(page.locator("#name")).to_have_text("Demo")
