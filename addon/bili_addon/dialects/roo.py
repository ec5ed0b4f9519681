"""Roo Code and Kilo Code, which began as Cline and share its wordings."""

from bili_addon.dialects.client import Client, Markup
from bili_addon.fold.actions import Verb

CLIENT = Client(
    "roo",
    user_agent="RooCode/|Kilo-Code/",
    tools={"update_todo_list": Verb.PLAN},
    markup=Markup(
        quotes=(
            r'\{"status": ?"(?:denied|approved|guidance)",(?: ?"message": ?"[^"]*",)?'
            r' ?"feedback": ?("(?:[^"\\]|\\.)*+")',
            r"Command is still running in terminal(?>.*\n<user_message>)(.*)</user_message>\s*\Z",
        )
    ),
)
