import contextlib

import httpx2
import pytest

from tests.folding.rig import WINDOW, Rig
from tests.proxy import Proxy
from tests.wire.samples import PATHS
from tests.wire.shapes import Reshaping

EAGER = {"modelContextLimit": WINDOW, "preserveRecentMessages": 2, "preserveRecentTokens": 0, "nudgeGrowthTokens": 4000}


@pytest.fixture(scope="session")
def eager_proxy():
    with Proxy({"compress": EAGER}) as proxy:
        yield proxy


@pytest.fixture(params=PATHS)
def protocol(request):
    return request.param


@contextlib.contextmanager
def rigs_through(usual_proxy):
    """Makes rigs whose agents send their requests in another client's shape. The provider must refuse none."""
    rigs = []

    def make(protocol, *shapes, proxy=usual_proxy, rules=None, **agent):
        rig = stack.enter_context(Rig(protocol, proxy, rules, **agent))
        rig.client = Reshaping(shapes)
        if not rig.intercepted:
            rig.agent.sdk = rig.agent.connect(stack.enter_context(httpx2.Client(transport=rig.client, timeout=60)))
        rigs.append(rig)
        return rig

    with contextlib.ExitStack() as stack:
        yield make
    assert [rejection for rig in rigs for rejection in rig.provider.rejections] == []
    assert not usual_proxy.log.exists() or "Traceback" not in usual_proxy.log.read_text()


@pytest.fixture
def rig_for(eager_proxy):
    with rigs_through(eager_proxy) as make:
        yield make
