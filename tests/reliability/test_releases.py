"""Every release must open the stores of all earlier ones, and go on from them as if nothing had happened."""

import json
import lzma
import re

import pytest

from tests.mock import SUMMARY, Call, Provider, Reply, in_turn
from tests.proxy import Proxy
from tests.reliability.raw import Raw
from tests.reliability.release import CONFIG, NEEDLE, RELEASES, RULE
from tests.reliability.stored import store_file

PNG = re.compile(r"iVBOR[\w+/=]+")  # read from the request, since each version of zlib packs it differently


@pytest.fixture(scope="module", params=sorted(RELEASES.iterdir()), ids=lambda folder: folder.name)
def release(request):
    proxy = Proxy(CONFIG)
    proxy.data.mkdir(parents=True)
    store_file(proxy).write_bytes(lzma.decompress((request.param / "bili.db.xz").read_bytes()))
    with proxy:
        yield proxy, json.loads(lzma.decompress((request.param / "calls.json.xz").read_bytes()))
        assert proxy.get("stats")["warnings"] == []


def test_a_released_store_replays_byte_for_byte_and_is_searched_and_restored(release, protocol):
    proxy, calls = release
    targets = ("m00004", "m00007", "m00008")  # Chat carries an image in a message of its own
    looks = [Call("search_context", {"query": "斑马"}), *(Call("decompress", {"blockId": ref}) for ref in targets)]
    block = Call("decompress", {"blockId": "b1", "pattern": "Scripted"})
    with Provider(
        in_turn(Reply(calls=[*looks, block]), Reply("Found.")), needs_key=False, signatures=False
    ) as provider:
        Raw(*calls[protocol]["request"]).send(f"{proxy.url}/bili/{provider.url}").raise_for_status()
    replayed, answered = provider.prompts
    assert replayed.raw.decode() == calls[protocol]["upstream"]
    assert all(words in replayed.text for words in (RULE, ", from b1", "Keep the old names."))
    assert "search_context" in [call.name for call in replayed.calls]
    found, original, *_, summary = [item.text for item in answered.news if item.kind == "result"]
    assert (NEEDLE in found, original, SUMMARY in summary) == (True, NEEDLE, True)
    image = PNG.search(json.dumps(calls[protocol]["request"]))[0].encode()
    assert answered.raw.count(image) > replayed.raw.count(image)


def test_summaries_carry_over_where_a_release_stored_items_that_it_could_not_read():
    """0.1.1's `bili start` wrote this store. It knew no project, and kept Responses' shell items as opaque."""
    folder, proxy = RELEASES.with_name("unread_items"), Proxy(CONFIG)
    proxy.data.mkdir(parents=True)
    store_file(proxy).write_bytes(lzma.decompress((folder / "bili.db.xz").read_bytes()))
    request = Raw(*json.loads(lzma.decompress((folder / "request.json.xz").read_bytes())))
    restoring = in_turn(Reply(calls=[Call("decompress", {"blockId": "m00004"})]), Reply("Found."))
    with proxy, Provider(restoring, needs_key=False, signatures=False) as provider:
        request.send(f"{proxy.url}/bili/{provider.url}").raise_for_status()
    first, answered = provider.prompts[:2]
    assert SUMMARY in first.text
    assert "row quartz" in answered.news[-1].text
