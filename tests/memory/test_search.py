"""What a search finds in one conversation, and how it shows it."""

import json
import random
import re
import time
from datetime import datetime

import pytest

from bili_addon.fold import recall
from bili_addon.fold.arguments import Refused
from bili_addon.fold.restore import restore
from bili_addon.fold.search import find, fitted, listed, periods
from bili_addon.fold.unwrap import unwrapped
from bili_addon.store import indexing, segments
from tests.folding.rig import bulk
from tests.memory.stock import Stock, ran, replied, said

DAY = 86_400


@pytest.fixture
def talk(db):
    talk = Stock(db)
    talk.add(said("Begin."), at=time.time() - 30 * DAY)
    return talk


def hits(talk, query, when="", limit=10):
    return find(talk.library(), query, limit, when).hits


def pad(talk, turns=6, **options):
    for number in range(turns):
        talk.add(*ran("bash", bulk(f"{talk.mark} {number}", 20), command=f"step {number}"), **options)


@pytest.mark.parametrize(
    ("line", "query"),
    [
        ("We were migrating the schemas of both queues.", "how did we migrate the queue schema?"),
        ("const maxRetryCeiling = 9", "retryCeiling"),
        ("RETRY_CEILING = 9", "retryCeiling"),
        ("self._retry_ceiling_ms = 9", "retry_ceiling"),
        ("class HTTPServerPool:", "ServerPool"),
        ("commit 7f3a91c2e0b4d5", "7f3a91c"),
        ("see /srv/app/pay/refund.py:88", "pay/refund.py"),
        ("see refund.py", "src/pay/refund.py:88"),
        ("昨晚数据库连接超时了三次", "连接超时"),
        ("昨晚数据库连接超时了三次", "为什么数据库会超时"),
        ("一匹斑马", "马"),
        ("调用fetchLedger失败", "fetchLedger"),
        ("\x1b[31mECONNRESET\x1b[0m", "econnreset"),
        ('print("done\\nquartz")', "quartz"),
        ("Ошибка соединения", "ошибка"),
        ("İstanbul \ud83d office", "office"),
        ("if not (a or b):", "if not"),
    ],
)
def test_a_line_is_found_by_its_words_in_any_form(talk, settle, line, query):
    pad(talk)
    _, ref = talk.add(*ran("bash", f"{bulk(1, 30)}\n{line}\n{bulk(2, 30)}", command="look"))
    pad(talk)
    settle()
    best = hits(talk, query)[0]
    assert (best.ref, best.line) == (ref, 31)
    assert best.text.encode(errors="backslashreplace") == line.encode(errors="backslashreplace")
    assert [number for number, _ in best.context] == [29, 30, 32, 33]
    assert best.marks


def test_what_is_spelled_as_asked_comes_before_its_scattered_parts(talk, settle):
    _, exact = talk.add(*ran("bash", "def get_user(): pass\nraise Timeout('worker retry token')", command="old"))
    for number in range(100):
        talk.add(*ran("bash", f"get the user {number}\ntoken\nretry {number}\nworker", command="new"), save=False)
    settle()
    assert [hits(talk, query)[0].ref for query in ("get_user", "worker retry token")] == [exact] * 2
    assert [hit.ref for hit in hits(talk, '"retry token"')] == [exact]
    assert not hits(talk, '"token retry worker"')
    assert not hits(talk, "get_absent_user")


def test_marks_say_where_the_words_stand_even_in_a_line_that_was_cut(talk):
    talk.add(*ran("bash", f"{'x ' * 3000}  the Zebras crossed {'y ' * 3000}", command="look"))
    (hit,) = hits(talk, "zebra crossing")
    assert [hit.text[start:end] for start, end in hit.marks] == ["Zebras", "crossed"]
    assert len(hit.text) < 400


def test_an_answer_is_found_by_the_words_of_its_question(talk, settle):
    pad(talk)
    talk.add(replied("Done."), said("Which region should the billing database live in?"))
    answer, _ = talk.add(replied("Frankfurt, because of the contract."), said("Good."))
    pad(talk)
    settle()
    assert answer in [hit.ref for hit in hits(talk, "region of the billing database")[:3]]


def test_the_message_that_asks_is_no_hit_and_makes_none_of_its_neighbours(talk):
    pad(talk)
    _, asking = talk.add(replied("Done."), said("Which region has the billing database?"))
    others = find(talk.library(), "region billing database", 9, wanted=lambda it: it.passage.document.ref != asking)
    assert (others.hits, others.total) == ([], 0)


def test_a_results_path_or_command_counts_as_part_of_it(talk, settle):
    _, wanted = talk.add(*ran("read", "timeout = 30", path="conf/billing.toml"))
    pad(talk)
    talk.add(*ran("read", "timeout = 5", path="conf/search.toml"))
    settle()
    assert hits(talk, "billing.toml timeout")[0].ref == wanted
    assert wanted in [hit.ref for hit in hits(talk, "conf/billing.toml")]


def test_unasked_recall_takes_only_whole_names(talk):
    talk.add(*ran("bash", "toolOutputExpanded = true\nretry_limit_ms = 3", command="look"))
    _, ref = talk.add(*ran("bash", "self.retry_limit = 4\n数据库连接超时了", command="look"))
    found, notice = recall.notice(talk.library(), ["tooloutput", "retry_limit", "连接超时"], range(99))
    assert found == ["retry_limit", "连接超时"]
    assert f"retry_limit: {ref} (result, line 1)\n" in notice


def test_a_summarys_answer_is_not_clipped_away(talk, settle):
    talk.summarise(f"- The vendored parser {'was tried on many files and ' * 40}is gone: byte order marks.")
    settle()
    assert "byte order marks" in listed(fitted(hits(talk, "vendored parser"), 4400))


def test_a_hit_says_what_superseded_it(talk, settle):
    talk.add(*ran("read", "ceiling = 3", path="/work/shop/pay/limits.py"))
    talk.add(*ran("read", "floor = 1", path="web/limits.py"))
    talk.add(*ran("bash", "2 failures", command="make check"))
    talk.summarise("The walrus stays.")
    edit, _ = talk.add(*ran("edit", "Saved.", path="pay/limits.py", old_string="= 3", new_string="= 4"))
    talk.add(*ran("edit", "Denied.", failed=True, path="web/limits.py", old_string="= 1", new_string="= 2"))
    _, again = talk.add(*ran("bash", "all green", command="make check"))
    talk.summarise("All is settled.", sources=(1,))
    settle()
    notes = [hits(talk, query)[0].superseded for query in ("ceiling", "floor", "failures", "green", "walrus")]
    assert notes == [f"the file was changed in {edit}", "", f"run again in {again}", "", "distilled into b2"]
    assert "(superseded: run again" in listed(hits(talk, "failures"))


def test_calls_with_no_arguments_supersede_nothing(talk):
    for text in ("walrus", "zebra"):
        talk.add(*ran("next_page", text))
    assert not hits(talk, "walrus")[0].superseded


def test_a_restored_range_names_each_file_and_marks_the_lines_that_match(talk):
    talk.add(*ran("read", "one\nwalrus\nthree", path="a.py"))
    page = restore(talk.library().line()[0], "m1-m3", pattern="walrus")
    assert page.text == "[m00003 result read a.py]\n1- one\n2: walrus\n3- three\n"


def test_hits_have_dates_and_a_period_narrows_or_favours_them(talk, settle):
    now = time.time()
    for days in (9, 3, 1):
        talk.add(*ran("bash", f"error {days}: socket closed", command=f"job {days}"), at=now - days * DAY)
    settle()
    (hit,) = hits(talk, "error", "3 days ago")
    assert hit.text.startswith("error 3")
    assert f"{datetime.fromtimestamp(now - 3 * DAY):%Y-%m-%d %H:%M}" in listed([hit])
    assert {hit.text[6] for hit in hits(talk, "error", "5d")} == {"1", "3"}
    assert hits(talk, "that error three days ago")[0].text.startswith("error 3")
    assert {hit.text[6] for hit in hits(talk, "error", "until 5d")} == {"9"}
    assert not hits(talk, "error", "before 2001")


def test_a_reply_is_dated_by_its_own_call_and_not_by_the_next(talk):
    now = time.time()
    talk.add(*ran("bash", "ok", command="look"), at=now - 5 * DAY)
    talk.add(replied("The walrus stays."), said("And the zebra?"), at=now)
    assert [round((now - hits(talk, word)[0].at) / DAY) for word in ("walrus", "zebra")] == [5, 0]


@pytest.mark.parametrize(
    ("words", "start", "end"),
    [
        ("Yesterday", "03-10", "03-11"),
        ("three days ago", "03-08", "03-09"),
        ("3天前", "03-08", "03-09"),
        ("last week", "03-02", "03-09"),
        ("last month", "02-01", "03-01"),
        ("on Monday", "03-09", "03-10"),
        ("2026-01-31", "01-31", "02-01"),
        ("2026-01", "01-01", "02-01"),
        ("in February", "02-01", "03-01"),
        ("8th of Jan", "01-08", "01-09"),
        ("January 8, 2026", "01-08", "01-09"),
        ("2026-01-05..2026-01-08", "01-05", "01-09"),
        ("from 5 days ago to yesterday", "03-06", "03-11"),
    ],
)
def test_periods_are_read_as_people_write_them(words, start, end):
    period = periods.parse(words, datetime(2026, 3, 11, 15).timestamp())
    assert [datetime.fromtimestamp(at) for at in (period.start, period.end)] == [
        datetime.fromisoformat(f"2026-{day}") for day in (start, end)
    ]


@pytest.mark.parametrize("words", ["soon", "2026-02-30", "9999 years ago", "yesterday..2001", "0000"])
def test_what_is_no_period_is_refused(words):
    with pytest.raises(Refused, match="period"):
        periods.parse(words, time.time())


OUTPUT = "first line\nledger_passphrase is quartz\n\tretry_ceiling is nine\n数据库连接超时"


@pytest.mark.parametrize(
    "wrapped",
    [
        json.dumps({"output": OUTPUT, "exit_code": 0}),
        json.dumps({"exit_code": 0, "error": None, "output": OUTPUT}, indent=2),
        json.dumps([{"type": "text", "text": OUTPUT}]),
        json.dumps({"result": json.dumps({"content": OUTPUT})}),
        json.dumps({"content": OUTPUT}) + "\n\n[Hint: there is more]",
        json.dumps(OUTPUT),
    ],
)
def test_a_result_wrapped_in_json_is_searched_and_numbered_by_its_text(talk, settle, wrapped):
    _, ref = talk.add(*ran("terminal", wrapped, command="show"))
    settle()
    assert [hits(talk, query)[0].line for query in ("ledger_passphrase", "retry_ceiling", "连接超时")] == [2, 3, 4]
    line, _ = talk.library().line()
    assert restore(line, ref, lines="2").text == "ledger_passphrase is quartz"
    assert "4: 数据库连接超时" in restore(line, ref, pattern="超时").text
    assert restore(line, ref).text == wrapped


@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"name": "shop", "scripts": {"a": "x\ny", "b": "z"}, "private": True}, indent=2),
        '{"ok": true}',
        '[1] "C:\\new" was made',
        '{"output": "cut\\nshort',
        "[" * 100_000 + '"\\n"',
    ],
    ids=["a file", "no escapes", "prose", "cut", "deep"],
)
def test_other_json_keeps_its_lines(text):
    assert unwrapped(text) == text


def test_a_pattern_in_a_very_long_line_gives_the_text_around_each_match(talk):
    filler = "".join(f"function f{n}(a){{return a}};" for n in range(5000))
    _, ref = talk.add(*ran("bash", f"{filler}\n{filler}apiRoot='east';{filler}APIROOT='west';", command="cat"))
    line, _ = talk.library().line()
    for pattern in ("apiRoot", "api*=|absent", r"api.*t="):
        text = restore(line, ref, pattern=pattern).text
        assert re.findall("east|west", text) == ["east", "west"]
        assert len(text) < 1500
    assert {hit.text.count("'") for hit in hits(talk, "apiRoot")} == {2}


def test_an_answer_keeps_to_its_room(talk):
    pad(talk, 40)
    found = find(talk.library(), "parse token", 30)
    assert found.more
    assert 2000 < len(listed(fitted(found.hits, 3000, most=3000))) <= 3000


def test_every_line_is_found_however_the_index_was_cut(db, talk, monkeypatch):
    monkeypatch.setattr(segments, "FULL", 3000)
    chance, places = random.Random(5), {}
    for number in range(60):
        text = bulk(number, chance.randint(1, 40))
        _, ref = talk.add(*ran("bash", text, command=f"step {number}"))
        line = chance.randrange(text.count("\n") + 1)
        places[text.split("\n")[line].split()[-1]] = (ref, line + 1)
        if chance.random() < 0.3:
            indexing.catch_up(db)
        if chance.random() < 0.2:
            talk.summarise(f"summary{number}x")
            places[f"summary{number}x"] = (f"b{talk.blocks}", 1)
    assert {word: (hit.ref, hit.line) for word in places for hit in hits(talk, word)} == places


def test_no_query_can_fail(talk, settle):
    pad(talk, 3)
    settle()
    pieces = [*"\"'*()^:-_/\\\0\ud83d马İ .#%", "AND", "parse", "May 99", "2026-13-45", "9999 years ago", "x" * 3000]
    chance = random.Random(1)
    for _ in range(300):
        query = "".join(chance.choices(pieces, k=chance.randint(0, 6)))
        assert all(hit.text for hit in hits(talk, query))


def test_a_line_with_every_keyword_comes_before_lines_that_owe_one_to_their_command(talk):
    rows = "\n".join(f"/srv/shop/cart.go-{number}- return nil" for number in range(60))
    talk.add(*ran("read", "/srv/shop/cart.go: type RewindPoint struct", path="notes.txt"))
    talk.add(*ran("bash", rows, command="grep -C 30 RewindPoint"))
    assert hits(talk, "shop cart RewindPoint")[0].text.endswith("type RewindPoint struct")


def test_words_that_stand_alone_come_before_the_same_words_inside_identifiers(talk):
    talk.add(*ran("bash", "// Parse the transcript to extract modified files", command="cat a.go"))
    talk.add(*ran("bash", "\n".join(f"x{n} := extractModifiedFromTranscript()" for n in range(30)), command="cat b.go"))
    assert hits(talk, "extract modified transcript")[0].text.startswith("// Parse")


def test_other_conversations_do_not_crowd_out_the_present_ones_lines_with_every_keyword(db, talk):
    for conversation, name in ((Stock(db), "old"), (talk, "new")):
        conversation.add(*ran("bash", "\n".join(f"{name}_{n} refund failed" for n in range(40)), command="make"))
    assert [bool(hit.prefix) for hit in hits(talk, "refund failed", limit=20)] == [False] * 18 + [True] * 2


def test_a_second_search_indexes_only_what_is_new_and_sees_what_was_attached_meanwhile(talk, monkeypatch):
    pad(talk, 20)
    middle = talk.mark
    pad(talk, 2)
    assert hits(talk, "quartz") == []
    added, add = [], segments.Builder.add
    monkeypatch.setattr(segments.Builder, "add", lambda self, turn, *rest: (added.append(turn), add(self, turn, *rest)))
    talk.add(said("The word is quartz."))
    assert (len(hits(talk, "quartz")), len(set(added))) == (1, 2)
    newest, talk.mark = talk.mark, middle
    talk.summarise("A heron was seen.")
    talk.mark = newest
    assert [hit.ref for hit in hits(talk, "heron")] == ["b1"]
