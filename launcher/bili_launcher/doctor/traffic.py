"""Checks of running proxies, and of a call through a new one."""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress

import click
import psutil

from bili_addon import paths
from bili_addon.fold.history import Json
from bili_addon.reports import totals
from bili_addon.reports.health import Condition
from bili_launcher import lanes, overview
from bili_launcher.demo import stage
from bili_launcher.doctor.finding import Finding, Verdict
from bili_launcher.reporting import store
from bili_launcher.supervisor import KEEPER_MODULE, PROXY_MODULE

_REMEDIES = {
    Condition.PASSING: "the reason names the setting or the kind of request that prevents folding",
    Condition.IDLE: "if the model is at a host that was tunnelled, add --mitm-domain HOST",
    Condition.SILENT: "end that launch and start it again",
}
_VERDICTS = {Condition.MANAGED: Verdict.OK, Condition.IDLE: Verdict.NOTE, Condition.PASSING: Verdict.WARNING}
_ANSWER = "The lane works."


def proxies(fix: bool) -> Iterator[Finding]:
    """The health of each running proxy. `fix` ends those that have lost their keeper."""
    running, orphans = overview.proxies(), list(_orphans())
    for each in running:
        check, verdict = f"lane {each.lane}", _VERDICTS.get(each.state, Verdict.PROBLEM)
        yield Finding(check, verdict, f"{each.state}: {each.detail}", _REMEDIES.get(each.state, ""))
        yield from (Finding(check, Verdict.WARNING, text, f"{paths.log_file()} has more") for text in each.warnings)
    for orphan in orphans:
        detail = f"proxy process {orphan.pid} has outlived its lane"
        if fix:
            with suppress(psutil.NoSuchProcess):
                orphan.kill()
            yield Finding("proxies", Verdict.FIXED, f"{detail}, and was ended")
        else:
            yield Finding("proxies", Verdict.WARNING, detail, "`bili doctor --fix` ends it")
    if not running and not orphans:
        yield Finding("proxies", Verdict.OK, "none is running")


def _orphans() -> Iterator[psutil.Process]:
    """The proxies that have lost their keeper, among those that share our state folder."""
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if (
                lanes.runs(process, PROXY_MODULE)
                and not any(lanes.runs(parent, KEEPER_MODULE) for parent in process.parents()[:2])
                and _state_roots(process.environ()) == _state_roots(os.environ)
            ):
                yield process


def _state_roots(environment: Mapping[str, str]) -> list[str | None]:
    return [environment.get(name) for name in ("HOME", "XDG_STATE_HOME")]


def round_trip() -> Finding:
    """Send a call through a new lane, in throw-away folders so that the user's store gains no conversation."""
    offered: list[str] = []

    def model(request: Json) -> list[Json]:
        offered.extend(tool["name"] for tool in request["tools"])
        return [{"type": "text", "text": _ANSWER}]

    started, remedy = time.monotonic(), "reinstall bili, and check that nothing blocks connections on loopback"
    try:
        with stage.throwaway_home() as home:
            answer = stage.converse(home, model, "Does the lane work?")
            with store() as db:
                recorded = totals.overall(db).calls
    except click.ClickException as error:
        return Finding("round trip", Verdict.PROBLEM, error.message, remedy)
    if answer != _ANSWER or "search_context" not in offered or not recorded:
        return Finding("round trip", Verdict.PROBLEM, "a call went through a lane, but was not managed", remedy)
    detail = f"a call was decrypted, managed and recorded by a new lane, in {time.monotonic() - started:.1f} s"
    return Finding("round trip", Verdict.OK, detail)
