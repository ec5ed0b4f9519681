"""crush."""

from bili_addon.dialects.client import Client, Markup
from bili_addon.fold.actions import Verb

CLIENT = Client("crush", tools={"todos.todos": Verb.PLAN}, markup=Markup(tags=("system_reminder",)))
