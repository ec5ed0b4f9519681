"""aider. It has no tools and no session id, and passes files and commands' output on in the user's role."""

from bili_addon.dialects.client import Client, Markup

CLIENT = Client(
    "aider",
    markup=Markup(
        notices=(
            r"I have \*added these files to the chat\*",
            "Here are summaries of some files present in my git repository",
            r"I ran this command:\n\n.*?\n\nAnd got this output:",
        )
    ),
    resume_last="--restore-chat-history",
)
