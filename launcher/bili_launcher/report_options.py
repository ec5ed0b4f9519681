"""The options that reports share. They stand apart from `reporting`, which loads the store."""

import click

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
session_option = click.option(
    "-s",
    "--session",
    metavar="ID",
    help="The start of a conversation's id. Default: this launch's, or else this project's newest.",
)
