"""Which other conversations a model can search and restore."""

import time

import pytest

from bili_addon.fold.arguments import Refused
from bili_addon.fold.restore import restore, split_target
from bili_addon.fold.search import find, listed
from bili_addon.store import lookup
from bili_addon.store.library import Library
from tests.memory.stock import HOSTED, LOCAL, Stock, replied, said


def held(db, *texts, **options):
    talk = Stock(db, **options)
    for text in texts:
        talk.add(said(text))
    return talk


def found(talk, scope="provider", query="walrus"):
    return sorted(hit.text for hit in find(talk.library(scope), query, 30).hits)


def opened(talk, target, scope="provider"):
    conversation, ref = split_target(target)
    return restore(talk.library(scope).line(conversation)[0], ref).text


def test_the_setting_says_whose_conversations_of_the_project_are_reached(db, settle):
    held(db, "walrus here", provider=f"{HOSTED.upper()}:443")
    local = held(db, "walrus local", provider=LOCAL)
    held(db, "walrus unknown", provider="")
    elsewhere = held(db, "walrus elsewhere", project="/work/shop2")
    talk = held(db, "walrus own")
    settle()
    assert found(talk) == ["walrus here", "walrus own"]
    assert found(talk, "project") == ["walrus here", "walrus local", "walrus own", "walrus unknown"]
    assert found(talk, "off") == ["walrus own"]
    assert opened(talk, f"{local.id[:8]}:m00001", "project") == "walrus local"
    for other, scope in ((local, "provider"), (local, "off"), (elsewhere, "project")):
        with pytest.raises(Refused, match="within reach"):
            opened(talk, f"{other.id[:8]}:m00001", scope)


def test_a_project_is_its_repository_and_the_home_folder_is_none(db, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for repository in ("shop", "shop/vendor"):
        (tmp_path / repository / ".git").mkdir(parents=True)
    for folder in ("", "shop", "shop/pay", "shop/vendor"):
        held(db, f"walrus in /{folder}", project=str(tmp_path / folder))
    held(db, "walrus nowhere", project="")
    assert found(held(db, "Go.", project=str(tmp_path / "shop/web"))) == ["walrus in /shop", "walrus in /shop/pay"]
    assert not found(held(db, "Go.", project=str(tmp_path)), "project")
    assert not found(held(db, "Go.", project=""), "project")


def test_sub_agents_are_reached_with_no_project_but_not_across_providers(db):
    talk = held(db, "Go.", project="")
    held(db, "walrus of mine", project="", parent=talk.id)
    held(db, "walrus local", project="", parent=talk.id, provider=LOCAL)
    held(db, "walrus of another", project="", parent="0123456789ab")
    assert found(talk) == ["walrus of mine"]


def test_of_a_conversation_that_changed_provider_each_sees_only_its_own_part(db, settle):
    mixed = held(db, "walrus first, local", provider=LOCAL, title="walrus title")
    mixed.summarise("walrus summary, local")
    mixed.provider = HOSTED
    mixed.add(said("walrus second, hosted"))
    mixed.provider = LOCAL
    mixed.add(said("walrus third, local"))
    mixed.answer("walrus answer, local")
    talk = held(db, "Go.")
    settle()
    assert found(talk) == ["walrus second, hosted"]
    assert "title" not in listed(find(talk.library(), "walrus", 9).hits) + talk.library().line(mixed.id)[1]
    assert "local" not in opened(talk, f"{mixed.id[:8]}:m00001-m00009")
    with pytest.raises(Refused):
        opened(talk, f"{mixed.id[:8]}:b1")
    assert [text[-5:] for text in found(held(db, "Go.", provider=LOCAL))] == ["local"] * 4
    assert len(found(mixed, "off")) == 4


def test_an_heir_recalls_its_source_but_passes_it_on_to_nobody(db, settle):
    for source in (held(db, "walrus local", provider=LOCAL), held(db, "walrus blog", project="/work/blog")):
        heir = held(db, "Go on.", after=source.mark)
        settle()
        assert len(found(heir, "off")) == 1
        assert opened(heir, "m00001").startswith("walrus")
        talk = held(db, "Go.")
        assert not found(talk)
        with pytest.raises(Refused):
            opened(talk, f"{heir.id[:8]}:m00001")


def test_rewound_turns_stay_out_and_a_forks_shared_turns_come_once(db, settle):
    other = held(db, "walrus shared")
    fork_point = other.mark
    other.add(said("walrus rewound"))
    other.answer("walrus rewound answer")
    settle()
    other.mark = fork_point
    other.add(said("walrus kept"))
    fork = held(db, "walrus forked", after=fork_point)
    settle()
    for talk in (held(db, "Go."), fork):
        assert found(talk) == ["walrus forked", "walrus kept", "walrus shared"]
    assert opened(fork, f"{other.id[:8]}:m00002") == "walrus kept"


def test_the_last_answer_is_found_by_others_but_not_by_its_own_retry(db, settle):
    other = held(db, "Why?")
    settle()
    other.answer("Because of the walrus.")
    settle()
    talk = held(db, "Go.")
    (hit,) = find(talk.library(), "walrus", 9).hits
    assert opened(talk, hit.prefix + hit.ref) == "Because of the walrus."
    assert not found(other)
    other.add(replied("Because of the walrus."), said("Thanks."))
    assert [(each.ref, each.text) for each in find(talk.library(), "walrus", 9).hits] == [(hit.ref, hit.text)]


def test_others_follow_the_present_one_with_their_date_and_title_and_neither_crowds_the_other_out(db):
    other = Stock(db, title="Mend the importer")
    other.add(
        said("\n".join(f"walrus earlier {n}\n{'.' * 999}" for n in range(40))),
        at=time.mktime((2026, 5, 8, 9, 9, 0, 0, 0, -1)),
    )
    talk = held(db, *(f"walrus now {n}" for n in range(40)))
    hits = find(talk.library(), "walrus", 10).hits
    assert [hit.conversation for hit in hits] == [talk.id] * 5 + [other.id] * 5
    assert f'{other.id[:8]}:m00001 user, 2026-05-08 09:09, in "Mend the importer"' in listed(hits)


def test_a_search_says_so_when_it_leaves_out_what_is_not_indexed_yet(db, monkeypatch):
    monkeypatch.setattr(lookup, "_MOST_UNINDEXED", 0)
    held(db, "walrus earlier")
    assert find(held(db, "Go.").library(), "walrus", 9).incomplete
    assert not find(Library.of_everything(db), "walrus", 9).incomplete


def test_other_projects_add_no_work_to_a_search(db, settle):
    def instructions():
        settle()
        counted = []
        db.set_progress_handler(lambda: counted.append(1), 1)
        assert found(talk, query="walrus wal*") == ["walrus earlier"]
        db.set_progress_handler(None, 0)
        return len(counted)

    held(db, "walrus earlier")
    talk = held(db, "Go.")
    alone = instructions()
    for number in range(100):
        held(db, f"walrus walruses{number}", project=f"/work/other{number}")
    assert instructions() < 1.2 * alone
