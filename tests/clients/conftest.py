"""Keeps the real clients, which take minutes and gigabytes, out of a run that does not name this folder."""

import re
from pathlib import Path

FOLDER = Path(__file__).resolve().parent


def pytest_ignore_collect(config):
    named = (config.invocation_params.dir / argument.partition("::")[0] for argument in config.args)
    return None if any(path.resolve().is_relative_to(FOLDER) for path in named) else True


def pytest_addoption(parser):
    parser.addoption("--clients", default="", help="Run only the tests that name one of these clients.")


def pytest_collection_modifyitems(config, items):
    """Names are matched as whole words, since `omp` is in `compact`."""
    if wanted := set(config.getoption("--clients", "").split()):
        items[:] = [item for item in items if wanted.intersection(re.split(r"[\W_]", item.nodeid))]
