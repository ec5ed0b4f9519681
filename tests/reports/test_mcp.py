"""`bili mcp`, driven by the official client."""

import asyncio
import os

from mcp import Client, StdioServerParameters

from bili_launcher.demo import story
from tests.proxy import BILI
from tests.reports.conftest import PICTURE


def results(*calls, flags=()):
    async def ask():
        async with Client(StdioServerParameters(command=BILI, args=["mcp", *flags], env=dict(os.environ))) as client:
            return [await client.call_tool(name, arguments) for name, arguments in calls]

    return asyncio.run(ask())


def test_it_searches_restores_and_reports_within_the_project_alone(stored):
    found, restored, paged, status, listed, wrong, other, named = results(
        ("search", {"query": "7f3a91c2"}),
        ("restore", {"ref": "m00004"}),
        ("restore", {"ref": "b1"}),
        ("status", {}),
        ("sessions", {}),
        ("restore", {"ref": "banana"}),
        ("search", {"query": "needle"}),
        ("restore", {"ref": "m3", "session": stored.awkward}),
    )
    assert story.DETAIL in found.content[0].text
    assert restored.content[0].text == story.steps()[0].result
    assert "page 2" in paged.content[1].text
    assert "saved $" in status.content[0].text
    assert stored.long[:8] in listed.content[0].text
    assert stored.awkward[:8] not in listed.content[0].text
    assert wrong.is_error
    assert "is not a ref" in wrong.content[0].text
    assert other.content[0].text.startswith("No line matches")
    assert named.is_error


def test_with_all_projects_it_reaches_the_others_and_restores_an_image_as_one(stored):
    image, halved = results(
        ("restore", {"ref": "m5", "session": stored.awkward}),
        ("restore", {"ref": "m1", "session": stored.halved}),
        flags=["--all-projects"],
    )
    assert image.content[-1].data == PICTURE.data
    assert halved.content[0].text.startswith("cut short")


def test_a_hit_names_its_conversation_and_a_period_narrows_the_search(stored):
    ref = f"{stored.long[:8]}:m00004"
    found, restored, earlier, wrong, other = results(
        ("search", {"query": "7f3a91c2", "when": "since 2020"}),
        ("restore", {"ref": ref, "lines": "41"}),
        ("search", {"query": "7f3a91c2", "when": "2020"}),
        ("search", {"query": "7f3a91c2", "when": "soon"}),
        ("restore", {"ref": f"{stored.awkward[:8]}:m00003"}),
    )
    assert f"{ref} result" in found.content[0].text
    assert restored.content[0].text == story.DETAIL
    assert earlier.content[0].text.startswith("No line matches")
    assert "is not a period" in wrong.content[0].text
    assert other.is_error
