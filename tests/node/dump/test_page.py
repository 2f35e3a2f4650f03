import html
import json
import re
import shutil
import subprocess
from dataclasses import replace

import pytest

from arknode.dump import page
from arknode.dump.inert import inert
from arknode.dump.machines import MACHINES
from arknode.messages.runtime import Problem
from tests.books import DAY
from tests.node.dump.scenes import HOSTILE, open_shop, stuck_payment

BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "chrome"))), None)

# The page allows no script, so an outer page frames it at each width and takes the measures.
PROBE = """
function measure(frame) {
  const page = frame.contentDocument, all = query => [...page.querySelectorAll(query)];
  all("details").forEach(details => details.open = true);
  const box = element => element.getBoundingClientRect();
  const within = (inner, outer) => inner.left >= outer.left - 1 && inner.right <= outer.right + 1;
  const fill = state => frame.contentWindow.getComputedStyle(state.querySelector("rect")).fill;
  return {
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    requests: frame.contentWindow.performance.getEntriesByType("resource").length,
    foreign: all("img, script, iframe, link, a").length,
    text: page.body.innerText,
    current: all(".current").map(g => g.closest("svg").dataset.kind + " " + g.textContent),
    fills: [fill(all(".current")[0]), fill(all(".state:not(.current)")[0])],
    edges: all("svg").map(svg => svg.querySelectorAll(".edge").length),
    clipped: all(".edge").filter(g => !within(box(g), box(g.closest("svg")))).length
      + all(".state text").filter(text => !within(box(text), box(text.previousSibling))).length,
    bars: all(".track").map(t => [...t.children].map(i => box(i).width / box(t).width)),
  };
}
onload = () => document.body.textContent =
  JSON.stringify([...document.querySelectorAll("iframe")].map(measure));
"""


@pytest.fixture
def troubled(world, bob):
    node, _ = open_shop(world, HOSTILE)
    node.grant(9_000)
    world.advance(3.5 * DAY)
    stuck_payment(world, node, bob)
    return node


def test_the_page_refers_to_nothing_outside_itself(troubled):
    source = troubled.dump_html()
    assert "default-src 'none'" in source
    assert not re.search(r"<(img|script|link)|url\(|@import|(href|src)=\"|https?:", source)
    assert html.escape(inert(HOSTILE)) in source


def test_outside_text_stays_text_in_every_field(troubled):
    dump, trace = troubled.dump(), troubled.trace(troubled.history()[0].id)
    words = dict.fromkeys(("state", "waiting_for", "error"), HOSTILE)
    actor = replace(dump.actors[0], **words, problem=Problem(HOSTILE, HOSTILE), details=[HOSTILE])
    step = replace(trace.messages[0], type=HOSTILE, note=HOSTILE, sender=HOSTILE, after=HOSTILE)
    source = page.render(replace(dump, actors=(actor,)), [replace(trace, messages=(step,))])
    assert "<img" not in source and source.count("</style>") == 1
    assert source.count("&lt;img") >= 10


@pytest.mark.skipif(BROWSER is None, reason="no Chromium is installed")
def test_the_page_is_right_in_a_browser_on_a_phone_and_a_desk(troubled, tmp_path):
    framed = html.escape(troubled.dump_html())
    frames = "".join(f'<iframe width={width} srcdoc="{framed}"></iframe>' for width in (340, 1280))
    outer = tmp_path / "outer.html"
    outer.write_text(f"<meta charset=utf-8><script>{PROBE}</script>{frames}", "utf-8")
    options = ["--headless", "--no-sandbox", "--disable-gpu", f"--user-data-dir={tmp_path}/profile"]
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    command = [BROWSER, *options, *offline, "--dump-dom", outer.as_uri()]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    phone, desk = json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.S)[1]))
    held = [coin.state for coin in troubled.vtxos()]
    for seen in (phone, desk):
        assert (seen["overflow"], seen["requests"], seen["foreign"], seen["clipped"]) == (0,) * 4
        for words in ("66,000 sat", "The operator was unreachable", "Submit(Send)", "<img src=x"):
            assert words in seen["text"]
        marked = [re.sub(" .*?(Live|Spending|submitting)", r" \1", m) for m in seen["current"]]
        coins = [f"vtxo {state} · {held.count(state.lower())}" for state in ("Live", "Spending")]
        assert marked == [*coins, "transfer submitting · 1"]
        assert len(set(seen["fills"])) == 2
        assert seen["edges"] == [len(machine.edges) for machine in MACHINES]
        # Of the seven days on the axis, the older coin expires, turns critical and is due after:
        days = [share * 7 for share in seen["bars"][0]]
        assert days == pytest.approx([3.5, 3.25, 2.5], abs=0.1)
