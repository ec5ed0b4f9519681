"""The CLI reference, made from `--help`: `python -m bili_launcher.reference > docs/cli.md`."""

from collections.abc import Iterator

import click

from bili_launcher import cli

_OPENING = """\
# Commands

This page is made from `--help`, by `python -m bili_launcher.reference > docs/cli.md`.
"""
_WIDTH = 110


def markdown() -> str:
    return "\n".join([_OPENING, *_sections(cli.launch_command, None), *_sections(cli.group, None)])


def _sections(command: click.Command, parent: click.Context | None) -> Iterator[str]:
    context = click.Context(command, parent, command.name, terminal_width=_WIDTH, **command.context_settings)
    yield f"## {context.command_path}\n\n```text\n{command.get_help(context)}\n```\n"
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            if child := command.get_command(context, name):
                yield from _sections(child, context)


if __name__ == "__main__":
    click.echo(markdown().encode(), nl=False)
