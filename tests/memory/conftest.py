import pytest

from bili_addon.store import database, indexing
from tests.folding.conftest import protocol, rig_for, small_proxy

__all__ = ["protocol", "rig_for", "small_proxy"]


@pytest.fixture
def db(tmp_path):
    with database.opened(tmp_path / "bili.db") as db:
        yield db


@pytest.fixture(params=[True, False], ids=["indexed", "not yet indexed"])
def settle(request, db):
    """Call it before a search, which must give the same whether or not the index has caught up."""
    return lambda: indexing.catch_up(db) if request.param else None
