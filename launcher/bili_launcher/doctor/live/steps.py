"""Judging each step of the live check by its evidence."""

from collections.abc import Callable, Iterator

from bili_addon.reports.wording import counted, one_line, tokens
from bili_addon.store.ledger import Ending, Purpose
from bili_launcher.doctor.finding import Finding, Verdict
from bili_launcher.doctor.live.trial import Evidence, Row

type Judgement = tuple[Verdict, str, str]  # the verdict, what was seen, and the remedy

CACHED_ENOUGH = 0.5  # of a summary call's prompt
_REPORT_IT = "bili falls back by itself, but saves less; please send the report with a bug report"


def judge(evidence: Evidence) -> Iterator[Finding]:
    """One finding for each step, in order. A step that an earlier problem kept from being tried says so."""
    failed: set[str] = set()
    for name, (needs, step) in _STEPS.items():
        if needs in failed:
            failed.add(name)
            yield Finding(name, Verdict.NOTE, "not reached", "mend the problem above first")
            continue
        finding = Finding(name, *step(evidence))
        if finding.verdict is Verdict.PROBLEM:
            failed.add(name)
        yield finding


def _intercepted(evidence: Evidence) -> Judgement:
    stats = evidence.stats
    if calls := stats.get("modelCalls"):
        hosts = dict.fromkeys(request["url"].partition("/")[0] for request in evidence.requests)
        return _ok(f"{counted(calls, 'model call')} came through bili" + (f", for {', '.join(hosts)}" if hosts else ""))
    if evidence.client_failure:
        remedy = f"check that {evidence.client} is logged in and works by itself"
        return Verdict.PROBLEM, f"no model call was seen, and {evidence.client_failure}", remedy
    tunnelled = ", ".join(stats.get("blindTunnels", ())) or "none"
    remedy = (
        "if the model is at one of those hosts, add it to mitm.domains; `bili doctor` finds settings that bypass bili"
    )
    return Verdict.PROBLEM, f"no model call was seen; hosts tunnelled unread: {tunnelled}", remedy


def _tools_accepted(evidence: Evidence) -> Judgement:
    offered = [request for request in evidence.requests if request["hasOurTools"]]
    if not offered:
        reasons = [*evidence.stats["warnings"], *evidence.stats["passedThrough"], "the client's calls had no tools"]
        return Verdict.PROBLEM, f"no request with bili's tools was answered: {reasons[0]}", "see `bili config`"
    if any(map(_was_accepted, offered)):
        return _ok("the provider took a request with bili's tools added")
    if evidence.rows(Purpose.TURN):
        return Verdict.PROBLEM, f"the provider refused them: {_refusal(offered[0])}", _REPORT_IT
    remedy = f"check that {evidence.client} is logged in and works by itself"
    return Verdict.PROBLEM, f"the provider accepted no form of the request: {_refusal(offered[0])}", remedy


def _summary_written(evidence: Evidence) -> Judgement:
    calls = evidence.rows(Purpose.SUMMARY)
    if written := [row for row in calls if row["outcome"] == Ending.ANSWERED]:
        return _ok(f"the model wrote one, in {tokens(written[0]['output'])} tokens")
    refused = [request for request in evidence.requests if not _was_accepted(request)]
    if calls and refused:
        return Verdict.PROBLEM, f"the provider refused the request: {_refusal(refused[-1])}", _REPORT_IT
    if calls:
        return Verdict.PROBLEM, "the model did not answer with a summary", "try another model; this one gets stubs only"
    if refused:
        return Verdict.PROBLEM, f"none was asked for, after a refusal: {_refusal(refused[0])}", _REPORT_IT
    cause = evidence.client_failure or "the model had read too little to summarise"
    return Verdict.PROBLEM, f"none was asked for: {cause}", f"check that {evidence.client} may read files unasked"


def _summary_cached(evidence: Evidence) -> Judgement:
    row = next(row for row in evidence.rows(Purpose.SUMMARY) if row["outcome"] == Ending.ANSWERED)
    prompt = row["fresh"] + row["cached"] + row["written"]
    seen = f"{tokens(row['cached'])} of its {tokens(prompt)} input tokens were read from the cache"
    if row["cached"] >= CACHED_ENOUGH * prompt > 0:
        return _ok(seen)
    if not any(row["cached"] for row in evidence.rows(Purpose.TURN)):
        return Verdict.NOTE, "the provider reported no cache for the client's own calls either", "nothing to do"
    return Verdict.WARNING, f"only {seen}", "summaries cost more here, and bili will ask for fewer; try once more"


def _fold_accepted(evidence: Evidence) -> Judgement:
    status = evidence.conversation and evidence.conversation.status
    folds = [row for row in evidence.ledger if row["fold_step"]]
    if status and status.blocks and folds and not status.fallback:
        sizes = f"from {tokens(folds[0]['fold_before'])} to {tokens(folds[-1]['fold_after'])} tokens"
        return _ok(f"the provider took the folded history, {sizes}")
    if refused := [request for request in evidence.requests if not _was_accepted(request)]:
        outcome = f"; {status.fallback}" if status and status.fallback else ""
        return Verdict.PROBLEM, f"the provider refused it: {_refusal(refused[0])}{outcome}", _REPORT_IT
    return Verdict.PROBLEM, evidence.client_failure or "no fold with a summary was made", _REPORT_IT


def _recall_answered(evidence: Evidence) -> Judgement:
    if not evidence.asked:
        return Verdict.PROBLEM, evidence.client_failure or "the question was not put", _REPORT_IT
    if not evidence.rows(Purpose.HIDDEN):
        return (
            Verdict.PROBLEM,
            "the model did not use search_context, though told to",
            "try once more, or another model",
        )
    if not evidence.answered:
        return Verdict.PROBLEM, "the model searched, but its answer was wrong", "try once more, or another model"
    return _ok("the model searched the folded history, and gave the right answer")


def _ok(seen: str) -> Judgement:
    return Verdict.OK, seen, ""


def _was_accepted(request: Row) -> bool:
    return request["status"] == 200 and not request["error"]


def _refusal(request: Row) -> str:
    return f"{request['status']} {one_line(request['error'])[:300]}"


# Each step, with the one that must have gone well for it to be tried.
_STEPS: dict[str, tuple[str, Callable[[Evidence], Judgement]]] = {
    "intercepted": ("", _intercepted),
    "tools accepted": ("intercepted", _tools_accepted),
    "summary written": ("tools accepted", _summary_written),
    "summary read from the cache": ("summary written", _summary_cached),
    "fold accepted": ("tools accepted", _fold_accepted),
    "recall answered": ("fold accepted", _recall_answered),
}
