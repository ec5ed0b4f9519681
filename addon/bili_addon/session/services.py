"""What all calls of one proxy process share."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from bili_addon import paths
from bili_addon.activity import Activity
from bili_addon.config import Config
from bili_addon.lane import Lane
from bili_addon.session.continuations import Continuations
from bili_addon.session.forks import Forks
from bili_addon.session.lineage import Lineage
from bili_addon.session.models import Models
from bili_addon.session.reader import Reader
from bili_addon.session.recorder import Recorder
from bili_addon.session.succession import Succession
from bili_addon.store.workers import Store
from bili_addon.upstream import Upstream

logger = logging.getLogger("bili")


class Services:
    def __init__(self, config: Config, upstream: Upstream, lane: Lane, activity: Activity) -> None:
        self.config = config
        self.upstream = upstream
        self.lane = lane
        self.activity = activity
        self.store = Store(paths.store_file(), activity.warn)
        self.reader = Reader()
        self.lineage = Lineage(self.store, config.sessions.max)
        self.succession = Succession(self.store, self.lineage)
        self.recorder = Recorder(config.sessions.max)
        self.models = Models(self.store, upstream)
        self.forks = Forks(self.store)
        self.continuations = Continuations()

    def report_fault(self, consequence: str) -> None:
        logger.exception("a fault in bili %s", consequence)
        self.activity.warn(f"a fault in bili {consequence}; the log has the details")

    @contextmanager
    def containing_faults(self, consequence: str) -> Iterator[None]:
        """For work that a call can do without."""
        try:
            yield
        except Exception:
            self.report_fault(consequence)

    async def close(self) -> None:
        await self.forks.close()
        await self.store.close()
