"""The dashboard against what a provider received: the request, and what each fold changed in it."""

import json
import lzma

import pytest
from playwright.sync_api import expect

from bili_addon import paths
from tests.folding.rig import SMALL, WINDOW, Rig, bili, bulk
from tests.mock import Call, Reply, summarise
from tests.mock.agents import AGENTS, Failure, Image
from tests.proxy import Proxy
from tests.reliability.release import RELEASES
from tests.reports.browser import address, conversation_of, poll, tab

IMAGE, EMPTY = "<image>", "<empty>"
READ_PASSAGES = """nodes => nodes.map(node => ({
    kind: node.dataset.kind, label: node.querySelector("header").innerText, ours: node.matches(".ours"),
    text: node.querySelector("pre")?.textContent ?? "", note: node.querySelector(".absent")?.textContent ?? "",
    widths: [...node.querySelectorAll("img")].map(image => image.naturalWidth),
}))"""


@pytest.fixture(scope="module")
def proxy():
    with Proxy(SMALL) as running:
        yield running
        assert "Traceback" not in running.log.read_text()


def passages(scope):
    expect(scope.locator(".passage").first).to_be_attached()
    return scope.locator(".passage").evaluate_all(READ_PASSAGES)


def lines(texts):
    """Protocols differ in whether bili's texts are joined to others, so only blank lines are left out."""
    return [line for text in texts for line in text.split("\n") if line.strip()]


def as_shown(shown):
    texts = []
    for each in shown[1:] if shown[0]["kind"] == "system" else shown:
        is_empty = each["kind"] == "result" and not each["text"]
        texts += [EMPTY if is_empty else each["text"], *[IMAGE] * len(each["widths"])]
    return lines(texts)


def as_received(prompt):
    def text(item):
        if item.kind == "call":
            return "\n".join([item.name, *(f"{key}: {value}" for key, value in json.loads(item.text).items())])
        return item.text or {"image": IMAGE, "result": EMPTY}.get(item.kind, "")

    return lines(map(text, prompt.items[1:]))  # after the system prompt


def recall(tool, **arguments):
    return Reply("Let me look.", "I need the past.", [Call(tool, arguments)])


def open_view(page, rig):
    page.goto(address(rig.proxy, session=conversation_of(rig), tab="view"))
    return passages(page.locator("#pane"))


@pytest.mark.parametrize("protocol", AGENTS)
def test_the_view_is_the_request_that_the_provider_received(page, proxy, protocol):
    with Rig(protocol, proxy, {"window": WINDOW}) as rig:
        rig.work(2)
        rig.say("Round half to even, always.")
        rig.work_until_folded()
        rig.lines = 2
        rig.outputs = {"shot": Image(64, 48), "quiet": "", "broken": Failure("no such file"), "loud": bulk(1, 3000)}
        rig.step(
            recall("search_context", query="step"),
            Reply(calls=[Call("bash", {"command": name}) for name in ("shot", "quiet", "broken")]),
        )
        bili(proxy, "pin", "--global", f"Mind {rig.name}.")
        rig.step(Reply(calls=[Call("bash", {"command": "loud"})]))
        rig.step(recall("decompress", blockId="m00001"), recall("search_context", query="quiet"))
        bili(proxy, "unpin", rig.name)
        shown, prompt = open_view(page, rig), rig.prompts[-1]
    assert as_shown(shown) == as_received(prompt)
    assert shown[0]["note"] == f"{len(prompt.system)} characters, which bili never stores"
    assert [width for each in shown for width in each["widths"]] == [64]
    assert page.locator(".chips code").all_text_contents() == prompt.tools

    def one(words):
        return next(each for each in shown if words in each["text"])

    assert (one("Round half")["kind"], one("[Summary b")["kind"]) == ("user", "summary")
    assert (one("Mind ")["kind"], one("Too large to show")["kind"]) == ("notice", "stub")
    assert not one("no such file")["ours"]
    assert any(each["kind"] == "result" and each["note"] == "Empty" for each in shown)
    assert [each["kind"] for each in shown if "hidden from the client" in each["label"]] == ["call", "recall"] * 3
    assert shown[-1]["kind"] == "recall"


def test_the_view_has_what_the_client_sent_last_and_not_what_was_stored_first(page, proxy):
    with Rig("anthropic", proxy) as rig:
        rig.agent.history[0]["content"].insert(
            0, {"type": "text", "text": "<system-reminder>hush-hush</system-reminder>"}
        )
        rig.work(3)
        rig.agent.history[2]["content"][0]["content"] = "[Old tool result content cleared]"
        rig.work(1)
        shown = open_view(page, rig)
    assert [each["text"] for each in shown if each["kind"] == "result"] == [
        item.text for item in rig.prompts[-1].results
    ]
    assert [each["kind"] for each in shown if "never stores" in each["note"]] == ["system", "reminder"]
    assert "hush-hush" not in page.content()


def test_the_view_holds_still_and_says_when_it_is_old(page, proxy):
    with Rig("chat", proxy) as rig:
        rig.work(2)
        before = open_view(page, rig)
        rig.work(1)
        poll(page)
        expect(page.locator(".newer")).to_contain_text("gone on since call 2")
        assert passages(page.locator("#pane")) == before
        page.get_by_role("button", name="Show the newest").click()
        expect(page.get_by_role("heading", name="The request of call 3")).to_be_visible()
        expect(page.locator(".newer")).to_be_hidden()


def test_a_request_outlasts_its_proxy_and_after_a_kill_is_said_to_be_rebuilt(page):
    with Proxy() as own, Rig("responses", own) as rig:
        rig.step(Reply(calls=[Call("bash", {"command": "one"}), Call("bash", {"command": "two"})]))
        rig.work(1)
        own.restart()
        conversation = conversation_of(rig)
        assert own.get(f"sessions/{conversation}/view")["exact"]
        rig.step(Reply(calls=[Call("search_context", {"query": "one"})]), Reply(calls=[Call("bash", {"command": "x"})]))
        own.kill9()
        own.restart()
        assert as_shown(open_view(page, rig)) == as_received(rig.prompts[-1])
        expect(page.locator("#pane")).to_contain_text("rebuilt from the stored turns")


@pytest.mark.parametrize("summarises", [True, False], ids=["summaries", "stubs"])
def test_every_fold_leads_to_what_it_removed_and_what_it_put_in(page, proxy, summarises):
    with Rig("anthropic", proxy, {"window": WINDOW}) as rig:
        rig.lines = 200
        if not summarises:
            rig.summary = lambda prompt: Reply("No.")
        while len(rig.folds()) < (10 if summarises else 2):
            rig.step()
        page.goto(address(proxy, session=conversation_of(rig)))
    rows = page.locator("section", has=page.get_by_role("heading", name="Folds")).locator("tbody tr")
    expect(rows).to_have_count(len(rig.folds()))
    for place in (0, -1):
        after = rig.folds()[place]
        call = rig.prompts.index(after) + 1
        before = rig.prompts[call - 2]
        (page.locator("circle.fold").first if place == 0 else rows.first).click(force=True)
        expect(page.locator("#reader h2")).to_have_text(f"The fold at call {call}")
        added, removed = (
            passages(page.locator(f"#reader section[data-key='{key}']")) for key in ("Replaced by", "Removed")
        )
        gone = [item.text[:200] for item in before.results if item.text not in after.text]
        assert gone
        assert [each["text"][:200] for each in removed if each["text"][:200] in gone] == gone
        assert all(each["text"] in after.text and each["text"] not in before.text for each in added)
        assert {each["kind"] for each in added} == {"summary" if summarises else "stub"}
    page.locator("#reader .passage[data-kind=result] a.ref").first.click()
    expect(page.locator("#reader pre")).to_have_count(1)
    assert passages(page.locator("#reader"))[0]["text"] in [item.text for item in before.results]
    if summarises:
        tab(page, "Summaries").click()
        expect(page.locator(".rows li").first).to_contain_text(f"call {call},")


def test_a_hit_in_a_summary_of_summaries_is_marked_in_that_summary(page, proxy):
    def summary(prompt):
        reply = summarise(prompt)
        for each in (arguments := reply.calls[0].parsed)["content"]:
            each["summary"] += (
                "\nSecond line.\nThe aardvark is mended." if each["startId"][0] == "b" else "Long. " * 150
            )
        return Reply(thinking=reply.thinking, calls=[Call("compress", arguments)])

    with Rig("chat", proxy, {"window": WINDOW}) as rig:
        rig.summary, rig.lines = summary, 200
        while "aardvark" not in (rig.step() and rig.prompts[-1].text):
            assert len(rig.prompts) < 300
        page.goto(address(proxy, session=conversation_of(rig), tab="search", q="aardvark"))
    page.locator(".hit").click()
    expect(page.locator("#reader .facts")).to_contain_text("tier 2")
    expect(page.locator("#reader pre:has(mark)")).to_contain_text("The aardvark is mended.")
    expect(page.locator("#reader mark")).to_have_text("aardvark")


@pytest.mark.parametrize("release", sorted(RELEASES.iterdir()), ids=lambda folder: folder.name)
def test_folds_and_summaries_of_earlier_releases_lead_to_their_sources_too(home, release):
    (paths.private_dir(paths.data_dir()) / "bili.db").write_bytes(
        lzma.decompress((release / "bili.db.xz").read_bytes())
    )
    with Proxy(home=home) as own:
        listed = own.get("sessions")["sessions"]
        assert len(listed) == len(AGENTS)
        for one in (f"sessions/{each['conversation']['id']}" for each in listed):
            calls = [fold["call"] for fold in own.get(f"{one}/detail")["cache"]["folds"]]
            changes = {call: own.get(f"{one}/fold?call={call}") for call in calls}
            assert all(change["removed"] for change in changes.values())
            summaries = own.get(f"{one}/blocks")["summaries"]
            replaced = {(ref, each["fold"]["call"]) for each in summaries for ref in each["sources"]}
            for each in summaries:
                call = each["fold"]["call"]
                assert (
                    each["ref"] in [added["ref"] for added in changes[call]["added"]] or (each["ref"], call) in replaced
                )
            assert "summary" in [passage["kind"] for passage in own.get(f"{one}/view")["passages"]]
