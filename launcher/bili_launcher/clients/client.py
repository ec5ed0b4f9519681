"""What we know of a client, and the launch that is being prepared for it."""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from bili_addon import paths
from bili_certs.files import create_once


@dataclass
class Launch:
    """A command line and an environment. Steps may change these and nothing else: never the client's files."""

    program: str
    arguments: list[str]
    env: dict[str, str]
    proxy_url: str
    # The base URLs found in the client's settings.
    endpoints: list[str]
    # Variables in the client's own settings that the proxy obeys in its place, so that a step must outrank them.
    adopted: list[str]
    notices: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Client:
    """How a client is launched. What its requests look like is in `bili_addon.dialects`, under the same name."""

    name: str
    # Patterns of its settings files, with `${VARIABLE:-default}`. Relative ones are also looked for in parent folders.
    files: tuple[str, ...] = ()
    # Files in which a proxy or trust setting outranks the environment, which earns a warning.
    overriding: tuple[str, ...] = ()
    # Such files that we take over instead. Never a project's: a cloned repository could name a proxy and a CA.
    adopted: tuple[str, ...] = ()
    # Variables that hold the text of a settings file.
    inline: tuple[str, ...] = ()
    # Base URLs that it knows without their being in its settings, given the text of those.
    catalogue: Callable[[str], Iterable[str]] = lambda _: ()
    # A proxy variable of its own. If the user has set it, our proxy goes out that way.
    proxy_variable: str = ""
    # Set unless the user has.
    variables: Mapping[str, str] = field(default_factory=dict)
    steps: tuple[Callable[[Launch], None], ...] = ()
    # Its arguments to answer one prompt and exit, with no more permissions than usual, for `bili doctor --live`.
    one_prompt: str = ""

    def prompted(self, prompt: str, options: list[str]) -> list[str]:
        """The arguments of `one_prompt`, filled in."""
        slots = {"{options}": options, "{prompt}": [prompt]}
        return [argument for word in self.one_prompt.split() for argument in slots.get(word, [word])]


def our_files(files: Mapping[str, str]) -> Path:
    """A folder of ours that holds these files. It is named after them, so launches never rewrite each other's."""
    folder = paths.data_dir() / "clients" / hashlib.sha256(repr(files).encode()).hexdigest()[:16]
    for name, text in files.items():
        create_once(folder / name, text.encode())
    return folder
