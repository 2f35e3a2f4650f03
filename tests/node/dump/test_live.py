"""The dump as the HTTP server shows it, over plain HTTP and in a real browser."""

import logging
import os
import shutil

import httpx
import pytest

from arknode import Node
from arknode.protocol.address import ArkAddress
from arknode.protocol.tx import TxOut
from arknode.server import Server

LABEL = "<img src=x onerror=alert(1)></main><script>alert(2)</script>" + "w" * 80
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]


@pytest.fixture(scope="module")
def site(shared_server, tmp_path_factory):
    sources = {"operator": shared_server.url, "esplora": shared_server.esplora_url}
    with Node.create(tmp_path_factory.mktemp("live") / "wallet", **sources) as node:
        coin = TxOut(100_000, ArkAddress.decode(node.address()).script)
        shared_server.call(lambda devnet: devnet.operator.grant([coin]))
        node.sync()
        node.send(node.receive(), 1_000, label=LABEL).result(60)
        with Server(node, "127.0.0.1:0") as server:
            yield node, server.url


def test_only_a_token_in_its_header_shows_anything_of_the_wallet(site, monkeypatch):
    node, url = site
    token = node.tokens.create("plain", "read").token
    with httpx.Client(base_url=url, trust_env=False) as client:
        frame = client.get("/dump")
        assert "default-src 'none'" in frame.headers["content-security-policy"]
        assert " sat" not in frame.text
        assert client.get("/dump/view", params={"token": token}).status_code == 401
        client.headers["authorization"] = f"Bearer {token}"
        assert "100,000 sat" in client.get("/dump/view").text
        assert client.post("/dump/view").status_code == 405
        assert client.get("/dump/view", params={"status": "odd"}).status_code == 400
        assert client.get("/dump/view", params={"trace": "none"}).status_code == 200
        monkeypatch.setattr("arknode.server.live_dump.OPERATIONS", 1)
        assert (
            f'data-set="before" data-to="{node.history()[0].cursor}"'
            in client.get("/dump/view").text
        )


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)


@pytest.mark.parametrize("width", [1280, 360])
def test_in_a_browser(site, browser, width, caplog):
    from playwright.sync_api import expect

    caplog.set_level(logging.DEBUG, "arknode")
    expect.set_options(timeout=40_000)
    (node, url), name = site, f"width-{width}"
    token, requests, mishaps = node.tokens.create(name, "read").token, [], []
    page = browser.new_page(viewport={"width": width, "height": 800})
    page.on("request", lambda request: requests.append((request.method, request.url)))
    page.on("dialog", lambda dialog: mishaps.append(dialog.message))
    page.on("pageerror", lambda error: mishaps.append(error))
    page.on("console", lambda line: "Content Security" in line.text and mishaps.append(line.text))

    def enter(secret):
        page.get_by_label("Token").fill(secret)
        page.keyboard.press("Enter")

    page.goto(f"{url}/dump")
    enter("wrong")
    expect(page.locator("#notice")).to_contain_text("unknown or revoked")
    enter(token)
    page.locator(".operations a", has_text=LABEL).click()
    expect(page.locator("#trace summary")).to_contain_text(node.history(label=LABEL)[0].id)
    expect(page.locator("#trace li").first).to_be_in_viewport()
    assert page.locator("main img, main script").count() == 0

    page.locator("#machines summary").first.click()
    node.send(node.receive(), 1_000, label=name).result(60)
    expect(page.locator(".operations")).to_contain_text(name)
    expect(page.locator("#machines details[open]")).to_have_count(1)

    page.get_by_text("Filters").click()
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{name}.png", full_page=True)
    page.get_by_label("Operation").select_option("receive")
    expect(page.locator(".operations")).not_to_contain_text("send")
    expect(page.locator("#actors")).to_contain_text("scanner")
    page.get_by_label("Actor's kind").fill("vtxo")
    page.keyboard.press("Enter")
    expect(page.locator("#actors")).not_to_contain_text("scanner")
    page.reload()
    expect(page.locator(".operations")).to_contain_text("receive")
    expect(page.get_by_label("Actor's kind")).to_have_value("vtxo")

    node.tokens.revoke(name)
    expect(page.get_by_label("Token")).to_be_visible()
    expect(page.locator("main")).to_be_empty()
    assert all(method == "GET" and to.startswith(f"{url}/dump") for method, to in requests)
    assert token not in str([requests, page.url, page.context.cookies(), caplog.text])
    assert mishaps == []
    page.close()
