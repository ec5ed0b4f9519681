"""Keeps the real clients, which take minutes and gigabytes, out of a run that does not name this folder."""

from pathlib import Path

FOLDER = Path(__file__).resolve().parent


def pytest_ignore_collect(config):
    named = (config.invocation_params.dir / argument.partition("::")[0] for argument in config.args)
    return None if any(path.resolve().is_relative_to(FOLDER) for path in named) else True
