"""Finished tasks and lasting rules.

With each summary the model reports where the task in hand began, what the work before it came to, and which of the
user's instructions outlast their task. Nothing that it reports is trusted further than this: a task can begin only at
a message of the user's, and a rule is kept only in words that the user typed.
"""

import re
from dataclasses import dataclass, replace

from bili_addon.fold import pastes
from bili_addon.fold.actions import Verb
from bili_addon.fold.history import History, Speaker, Turn, Utterance, byte_size, label, span
from bili_addon.fold.limits import Limits
from bili_addon.fold.text import clip, well_formed
from bili_addon.fold.units import Allowance, Bytes, total
from bili_addon.fold.view import LOG_TIER, Block, Holds, Rule, Task, View

type Calendar = tuple[tuple[int, str], ...]  # the first ref of each day on which the conversation went on, and its date

_LOG_SHARE, _RULES_SHARE = 0.04, 0.25  # of the room
_LEAST_RULES_ROOM = Bytes(4000)
_SHORTEST_RULE, _LONGEST_RULE = 4, 1000  # characters
_SHORTEST_TITLE, _LONGEST_TITLE, _LONGEST_OUTCOME = 8, 80, 1500  # characters
_SENTENCE_END = re.compile(r"[.!?](?=\s)|[。！？\n]")  # noqa: RUF001
_LASTING = re.compile(
    r"from now on|from here on|in all future|for all future|de ahora en adelante|de agora em diante|dorénavant|ab jetzt"
    r"|从现在起|从现在开始|从今以后|今後は|これからは|앞으로는|отныне",
    re.IGNORECASE,
)
_DROPPED_FILES = re.compile(r"""\A(?:(?:'/[^'\n]+'|"(?:/|\w:)[^"\n]+"|/[^/\s]+/\S+) *\n\s*)+(?=\S)""")
_SHORT_LEAD_IN, _LONGEST_LEAD_IN = 50, 300  # characters
_USER = "User"
LIFTED_BY = " => "


@dataclass(frozen=True)
class TaskReport:
    """What the model said about tasks and rules, not yet checked."""

    began: int = 0  # the ref of the message that began the task in hand
    finished: str = ""
    rules: tuple[str, ...] = ()
    lifted: tuple[str, ...] = ()  # each is a rule, `LIFTED_BY`, and the words with which the user ended it

    def followed_by(self, later: "TaskReport") -> "TaskReport":
        """Both reports as one."""
        boundary = later if later.began and later.finished else self
        return replace(boundary, rules=self.rules + later.rules, lifted=self.lifted + later.lifted)


@dataclass(frozen=True)
class Message:
    """Words that surely are a person's."""

    ref: int
    text: str
    speaker: str

    def opening_words(self, length: int) -> str:
        """The start of what was typed. The path of a file that was dropped into the terminal before it says nothing."""
        typed = pastes.typed_only(self.text)
        return clip(_DROPPED_FILES.sub("", typed), length)


def messages(history: History, view: View, turns: int) -> list[Message]:
    """Those of the task in hand that are in view among the first `turns` turns, oldest first."""
    found = {
        section.first_ref: Message(section.first_ref, section.body, section.speaker or _USER)
        for section in view.head
        if section.holds is Holds.WORDS and not (section.unsure or section.in_result)
    }
    for index in view.shown(turns)[view.opening_retired :]:
        for each in trusted(history[index]):
            found[each.part.ref] = Message(each.part.ref, each.text, each.label)
    return [found[ref] for ref in sorted(found) if ref >= view.task_ref]


def trusted(turn: Turn) -> list[Utterance]:
    """What a person said in a turn, less what a file or a command's output could have forged."""
    if not turn.utterances:
        return []
    answers = {e.result.key for e in turn.exchanges if e.action.verb is Verb.ASK or e.result.failed}
    spoken = [each for each in turn.utterances if each.text and each.speaker is not Speaker.UNSURE]
    return [each for each in spoken if not each.in_result or each.part.key in answers]


def with_report(
    history: History, view: View, report: TaskReport, calendar: Calendar, limits: Limits
) -> tuple[View, tuple[Block, ...]]:
    """The view with the rules and the task that the report bears out, and the blocks that this adds to the log."""
    if report == TaskReport():
        return view, ()
    said = messages(history, view, len(history))
    view = replace(view, standing=_with_new_rules(view, report, said, calendar))
    view = without_rules(view, _lifted(view.standing, report, said))
    refs = {message.ref for message in said}
    began = report.began
    while began in refs and began - 1 in refs:  # the messages of one turn belong together
        began -= 1
    if not report.finished or began not in refs or began == said[0].ref:
        return view, ()
    marked = TaskReport(rules=tuple(_marked_as_lasting([each for each in said if each.ref < began])))
    view = replace(view, standing=_with_new_rules(view, marked, said, calendar))
    entry = _entry(view, [each for each in said if each.ref < began], began - 1, report.finished, calendar)
    log, pages = _bounded((*view.log, entry), entry.number + 1, limits.share(_LOG_SHARE))
    retired = view.opening_retired or began >= history.ref_at(1)
    view = replace(view, log=log, task_ref=began, opening_retired=retired, next_block=entry.number + 1 + len(pages))
    withdrawn = tuple(rule for rule in view.withdrawn if rule.ref >= began)
    return replace(view, checkpoint="", checkpoint_ref=0, withdrawn=withdrawn), (entry, *pages)


def without_rules(view: View, ended: list[Rule]) -> View:
    """The view with these rules withdrawn. Its head says so from the next fold on."""
    if not ended:
        return view
    standing = tuple(rule for rule in view.standing if rule not in ended)
    return replace(view, standing=standing, withdrawn=(*view.withdrawn, *ended))


def date_of(ref: int, calendar: Calendar) -> str:
    """The day of a ref. For one from before the calendar begins, only the latest that it can have been."""
    dates = [date for first_ref, date in calendar if first_ref <= ref]
    if dates or not calendar:
        return "".join(dates[-1:])
    return f"by {calendar[0][1]}"


def rules_text(rules: tuple[Rule, ...], limits: Limits) -> str:
    """The rules as the model reads them. Beyond their share, the oldest are given by their refs."""
    if not rules:
        return ""
    allowance = Allowance(max(limits.share(_RULES_SHARE), _LEAST_RULES_ROOM))
    shown = [rule for rule in reversed(rules) if allowance.take(byte_size(_rule_line(rule)))][::-1]
    lines = ["[The user's lasting rules, word for word. They hold in every task.]", *map(_rule_line, shown)]
    if hidden := [rule for rule in rules if rule not in shown]:
        refs = ", ".join(dict.fromkeys(label(rule.ref) for rule in hidden[-40:]))
        lines.append(f"[{len(hidden)} older rules do not fit here. The newest of them are in {refs}]")
    return "\n".join(lines)


def withdrawn_text(view: View) -> str:
    """The rules that have ended, but that a message or a summary in view may still state."""
    title = "[The user has withdrawn these rules, wherever they still appear.]"
    return "\n".join([title, *map(_rule_line, view.withdrawn)]) if view.withdrawn else ""


def log_text(log: tuple[Block, ...]) -> str:
    """The log as the model reads it."""
    title = "[Finished tasks, each as it stood then. Their orders no longer apply. Restore one by its number.]"
    return "\n".join([title, *(f"- {entry.summary}" for entry in log)]) if log else ""


def _rule_line(rule: Rule) -> str:
    speaker = "" if rule.speaker in ("", _USER) else f"{rule.speaker}, "
    return f"- {rule.text} ({speaker}{label(rule.ref)})"


def _with_new_rules(view: View, report: TaskReport, said: list[Message], calendar: Calendar) -> tuple[Rule, ...]:
    rules = list(view.standing)
    for message, text in filter(None, (_as_typed(claim, said) for claim in report.rules)):
        known = [*rules, *(rule for rule in view.withdrawn if rule.ref >= message.ref)]
        if not any(_spaced(text) in _spaced(rule.text) for rule in known):
            rules.append(Rule(text, message.ref, date_of(message.ref, calendar), message.speaker))
    return tuple(rules)


def _marked_as_lasting(leaving: list[Message]) -> list[str]:
    """Sentences that say in so many words that they outlast their task. These stay even if the model missed them."""
    found = []
    for message in leaving:
        if _LASTING.search(message.text) and byte_size(message.text) <= pastes.LONG_MESSAGE:
            found += [_sentences(message.text, *words.span()) for words in _LASTING.finditer(message.text)]
    return [sentence for sentence in found if not sentence.endswith(("?", "？"))]  # noqa: RUF001


def _lifted(rules: tuple[Rule, ...], report: TaskReport, said: list[Message]) -> list[Rule]:
    """The rules that the report says were ended, by words that the user did type after them."""
    found = []
    for claim in report.lifted:
        ended, _, words = claim.partition(LIFTED_BY.strip())
        quoted = _spaced(ended.strip(' "-'))
        named = [rule for rule in rules if quoted in _spaced(_rule_line(rule))]
        if quoted and len(named) == 1 and _as_typed(words, [each for each in said if each.ref > named[0].ref]):
            found += named
    return found


def _as_typed(claim: str, said: list[Message]) -> tuple[Message, str] | None:
    """The newest message that holds these words, and the whole sentences in which it holds them.

    A part of a sentence could say the opposite: "push to main" is in "Never push to main".
    """
    words = claim.strip(' \n"“”').split()
    if not _SHORTEST_RULE <= len(" ".join(words)) <= _LONGEST_RULE:
        return None
    pattern = re.compile(r"\s+".join(map(re.escape, words)), re.IGNORECASE)
    for message in reversed(said):
        if pattern.search(message.text) and (found := pattern.search(typed := pastes.typed_only(message.text))):
            return message, well_formed(_in_context(typed, *found.span()))
    return None


def _in_context(text: str, start: int, end: int) -> str:
    """The whole sentence. One that begins with something else, such as a bug report, is only given as the source."""
    sentence = _sentences(text, start, end)
    lead_in = sentence.find(text[start:end].strip())
    return f'{sentence[lead_in:]} (said within: "{sentence}")' if lead_in > _SHORT_LEAD_IN else sentence


def _sentences(text: str, start: int, end: int) -> str:
    earliest, latest = max(start - _LONGEST_LEAD_IN, 0), end + _LONGEST_LEAD_IN
    ends_before = [found.end() for found in _SENTENCE_END.finditer(text, earliest, start)]
    end_after = _SENTENCE_END.search(text, end - 1, latest)
    return text[max(ends_before, default=earliest) : end_after.end() if end_after else latest].strip()


def _spaced(text: str) -> str:
    return " ".join(text.casefold().split())


def _entry(view: View, said: list[Message], last_ref: int, outcome: str, calendar: Calendar) -> Block:
    """The log's entry for the task of these messages. A stray key or a bare command makes no title."""
    first = said[0]
    telling = next((message for message in said if len(message.text) >= _SHORTEST_TITLE), first)
    title = telling.opening_words(_LONGEST_TITLE)
    task = Task(date_of(last_ref, calendar), title, clip(outcome, _LONGEST_OUTCOME))
    sources = tuple(section.block for section in view.head if section.block and section.first_ref <= last_ref)
    heading = ", ".join(filter(None, (f"b{view.next_block}", task.date, span(first.ref, last_ref))))
    text = f'{heading}, begun with "{task.title}": {task.outcome}'
    return Block(view.next_block, LOG_TIER, first.ref, last_ref, text, sources, task)


def _bounded(log: tuple[Block, ...], number: int, nbytes: Bytes) -> tuple[tuple[Block, ...], tuple[Block, ...]]:
    """The log within `nbytes`, and the page that now stands for its older half if it had outgrown them."""
    if len(log) <= 2 or total(byte_size(entry.summary) for entry in log) <= nbytes:
        return log, ()
    older, newer = log[: len(log) // 2 + 1], log[len(log) // 2 + 1 :]
    first_ref, last_ref = older[0].first_ref, older[-1].last_ref
    titles = ", ".join(f'"{clip(entry.task.title, _LONGEST_TITLE // 2)}"' for entry in older[-3:] if entry.task)
    until = f" up to {older[-1].task.date}" if older[-1].task and older[-1].task.date else ""
    text = f"b{number}, {span(first_ref, last_ref)}: the list of all earlier tasks{until}, ending with {titles}"
    page = Block(number, LOG_TIER, first_ref, last_ref, text, tuple(entry.number for entry in older))
    return (page, *newer), (page,)
