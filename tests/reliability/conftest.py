from pathlib import Path

import pytest

from tests.folding.conftest import default_proxy, own_proxy, protocol, rig, rig_for, small_proxy
from tests.folding.rig import SMALL
from tests.proxy import Proxy
from tests.reliability.walk import APART

__all__ = ["default_proxy", "own_proxy", "protocol", "rig", "rig_for", "small_proxy"]


@pytest.fixture(scope="module")
def proxy():
    """For tests that pin rules, restart the proxy or disturb its store, and leave it working."""
    with Proxy(APART) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def sabotaged_proxy(tmp_path_factory):
    sabotage = {"PYTHONPATH": Path(__file__).with_name("saboteur"), "SABOTAGE": tmp_path_factory.mktemp("sabotage")}
    with Proxy(SMALL, env=sabotage) as proxy:
        yield proxy
