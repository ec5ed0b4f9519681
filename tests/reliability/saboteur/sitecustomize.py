"""On a proxy's PYTHONPATH, this lets files in $SABOTAGE disturb our functions.

While NAME is there, the function fails. NAME.hold becomes NAME.held at its next call, which waits until that is gone.
"""

import os
import time
from contextlib import suppress
from pathlib import Path

from bili_addon.accounting import pricing
from bili_addon.conversations import saving
from bili_addon.fold import policy, summary, tools
from bili_addon.wire.transcript import Transcript

TARGETS = (
    *((policy, "plan"), (policy, "fit"), (summary, "accept"), (tools, "answer"), (pricing, "log")),
    *((Transcript, "_scan"), (saving.Record, "save_turns")),
)


def _sabotage(owner, name):
    sound, switch = getattr(owner, name), Path(os.environ["SABOTAGE"], name)

    def unsound(*arguments, **keywords):
        if switch.exists():
            raise ZeroDivisionError(name)
        with suppress(FileNotFoundError):
            held = switch.with_suffix(".hold").rename(switch.with_suffix(".held"))
            while held.exists():
                time.sleep(0.01)
        return sound(*arguments, **keywords)

    setattr(owner, name, unsound)


for target in TARGETS:
    _sabotage(*target)
