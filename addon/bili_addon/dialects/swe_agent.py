"""SWE-agent and mini-swe-agent. The model writes a command in a code block, and gets its output in the user's role."""

from bili_addon.dialects.client import Client, Markup

CLIENT = Client(
    "swe-agent",
    markup=Markup(
        notices=("Your command ran successfully and did not produce any output",),
        headings=(r"(?=<returncode>-?\d+</returncode>)", r"OBSERVATION:\n"),
        weak_headings=("(?i:observation):",),
    ),
)
