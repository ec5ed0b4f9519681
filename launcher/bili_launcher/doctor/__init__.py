"""Checks of an installation. Each problem comes with its remedy."""

from collections.abc import Iterator

from bili_launcher.doctor import setup, storage, traffic
from bili_launcher.doctor.finding import Finding


def examine(fix: bool) -> Iterator[Finding]:
    """Run every check that costs nothing. Nothing is mended or downloaded unless `fix` is set."""
    yield from setup.settings_and_clients(fix)
    yield from traffic.proxies(fix)
    yield from storage.store(fix)
    yield storage.permissions(fix)
    yield storage.vocabulary(fix)
    yield traffic.round_trip()
