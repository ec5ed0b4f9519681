"""The generated conversation: an agent moves a billing service from floats to integer cents, a module at a time."""

import random
from dataclasses import dataclass

MODEL = "claude-sonnet-4-5"
TASK = (
    "Move the customer-facing billing code from float amounts to integer cents, one module at a time. "
    "Keep the public API as it is, and run each module's tests before going on."
)
RULE = "Always round half to even, never up."
FIRST_TASKS_MODULES = 20
NEXT_TASK = "Good, that is finished. Now move the back-office modules to cents, in the same way."
QUESTION = "One more thing: which snapshot did the very first test run restore its database from?"
QUERY = "restored snapshot"
DETAIL = "db: restored snapshot ledger-7f3a91c2 in 412 ms"

_MODULES = """invoices refunds taxes discounts payouts credits proration subscriptions receipts disputes fees currencies
coupons statements transfers balances quotes metering dunning rebates wallets deposits charges settlements escrow tips
vouchers royalties penalties accruals budgets forecasts audits exports imports reconciliation""".split()  # noqa: SIM905
_VERBS = ("compute", "apply", "split", "merge", "validate", "settle", "preview", "reverse", "allocate", "convert")
_NOUNS = ("total", "line_item", "balance", "rate", "remainder", "adjustment", "period", "batch", "share", "limit")
_REMARKS = {9: RULE, FIRST_TASKS_MODULES - 1: NEXT_TASK, 27: "Leave migrations/ alone; those files have shipped."}


@dataclass(frozen=True)
class Step:
    """What the model says and does, what its tool returns, and what the user then adds."""

    prose: str
    tool: str
    arguments: dict[str, str]
    result: str
    conclusion: str = ""
    remark: str = ""


def steps() -> list[Step]:
    """The whole story, the same at every run."""
    chance = random.Random(0)
    baseline = _test_log("tests", [f"{verb}_{noun}" for verb in _VERBS for noun in _NOUNS]).split("\n")
    baseline.insert(40, DETAIL)
    told = [Step("First, a baseline.", "bash", {"command": "pytest -v"}, "\n".join(baseline), "The baseline passes.")]
    for number, module in enumerate(_MODULES):
        names = [f"{verb}_{noun}" for verb in _VERBS for noun in _NOUNS]
        names = chance.sample(names, chance.randint(22, 46))
        path, tests = f"billing/{module}.py", f"tests/test_{module}.py"
        source = "\n\n".join(_function(module, name, chance) for name in names)
        callers = "\n".join(
            f"billing/{chance.choice(_MODULES)}.py:{chance.randint(9, 400)}:    due = {module}.{name}(account, entry)"
            for name in names
        )
        edit = {"path": path, "old": "float(entry.amount)", "new": "entry.cents"}
        done = f"{path}: {len(names)} functions now use cents; {names[0]} keeps its signature; its tests pass."
        told += [
            Step(f"Next is {path}.", "read", {"path": path}, source),
            Step(
                f"{names[0]} rounds a float. Who calls it?", "bash", {"command": f"grep -rn '{module}\\.' ."}, callers
            ),
            Step("No caller depends on the float, so it can change in place.", "edit", edit, f"Edited {path}."),
            Step(
                "Now its tests.",
                "bash",
                {"command": f"pytest -v {tests}"},
                _test_log(tests, names),
                done,
                _REMARKS.get(number, ""),
            ),
        ]
    return told


def _function(module: str, name: str, chance: random.Random) -> str:
    return (
        f"def {name}(account: Account, entry: Entry) -> Money:\n"
        f'    """{name.replace("_", " ").capitalize()} for one entry of the {module} ledger."""\n'
        f"    amount = float(entry.amount) * account.{chance.choice(_NOUNS)}_factor\n"
        f"    if amount > account.limits[{chance.choice(_NOUNS)!r}]:\n"
        f"        raise LimitExceeded(account.id, code={chance.randint(1000, 9999)})\n"
        f"    return Money(round(amount, 2), account.currency)\n"
    )


def _test_log(file: str, names: list[str]) -> str:
    rows = [f"{file}::test_{name} PASSED [{100 * number // len(names):3}%]" for number, name in enumerate(names, 1)]
    return "\n".join([f"collected {len(names)} items", *rows, f"{len(names)} passed"])
