"""What all calls of one proxy process share."""

from bili_addon import paths
from bili_addon.activity import Activity
from bili_addon.config import Config
from bili_addon.lane import Lane
from bili_addon.session.forks import Forks
from bili_addon.session.lineage import Lineage
from bili_addon.session.models import Models
from bili_addon.session.reader import Reader
from bili_addon.store.workers import Store
from bili_addon.upstream import Upstream


class Services:
    def __init__(self, config: Config, upstream: Upstream, lane: Lane, activity: Activity) -> None:
        self.config = config
        self.upstream = upstream
        self.lane = lane
        self.activity = activity
        self.store = Store(paths.store_file(), activity.warn)
        self.reader = Reader()
        self.lineage = Lineage(self.store, config.sessions.max)
        self.models = Models(self.store, upstream)
        self.forks = Forks(self.store)

    async def close(self) -> None:
        await self.forks.close()
        await self.store.close()
