"""On a proxy's PYTHONPATH, this makes one of our functions fail while a file named after it is in $SABOTAGE."""

import os
from pathlib import Path

from bili_addon.fold import policy, summary, tools
from bili_addon.session import accounts


def _sabotage(owner, name):
    sound = getattr(owner, name)

    def unsound(*arguments, **keywords):
        if Path(os.environ["SABOTAGE"], name).exists():
            raise ZeroDivisionError(name)
        return sound(*arguments, **keywords)

    setattr(owner, name, unsound)


for target in ((policy, "plan"), (policy, "fit"), (summary, "accept"), (tools.Toolbox, "answer"), (accounts, "log")):
    _sabotage(*target)
