import contextlib

import pytest

from tests.folding.rig import SMALL, WINDOW, Rig
from tests.mock.agents import AGENTS
from tests.proxy import Proxy


@pytest.fixture(scope="session")
def small_proxy():
    with Proxy(SMALL) as proxy:
        yield proxy


@pytest.fixture(scope="session")
def default_proxy():
    with Proxy() as proxy:
        yield proxy


@pytest.fixture
def own_proxy():
    with Proxy(SMALL) as proxy:
        yield proxy


@pytest.fixture(params=AGENTS)
def protocol(request):
    return request.param


@pytest.fixture(params=[True, False], ids=["streamed", "whole"])
def stream(request):
    return request.param


@pytest.fixture
def rig_for(small_proxy):
    """Makes rigs. Unless a test says `refusals=True`, the provider must have refused nothing."""
    strict, proxies = [], []

    def make(protocol, proxy=small_proxy, refusals=False, rules=None, **agent):
        rig = stack.enter_context(Rig(protocol, proxy, {"window": WINDOW} | (rules or {}), **agent))
        proxies.append(proxy)
        strict.extend([] if refusals else [rig])
        return rig

    with contextlib.ExitStack() as stack:
        yield make
    assert [rejection for rig in strict for rejection in rig.provider.rejections] == []
    assert not any("Traceback" in proxy.log.read_text() for proxy in proxies if proxy.log.exists())


@pytest.fixture
def rig(rig_for, protocol):
    return rig_for(protocol)
