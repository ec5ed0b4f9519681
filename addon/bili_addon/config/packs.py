"""Prompt packs: the built-in ones, and the user's files that overlay them."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from bili_addon import paths
from bili_addon.config import document
from bili_addon.config import values as kind
from bili_addon.config.document import ConfigError, Key, Section, spell
from bili_addon.config.schema import setting
from bili_addon.fold.prompts import PACKS, Pack
from bili_addon.fold.tools import REGISTRY

_Descriptions = Annotated[dict[str, kind.Prose], kind.Form('an object of texts, such as {"compress": "..."}')]


class PackFile(Section):
    name: kind.Text | None = setting(None, "For the reader: the file's name is what names the pack")
    description: kind.Prose | None = setting(None, "For the reader")
    extends: kind.Text = setting("default", "The pack that supplies whatever this one leaves out")
    guide: kind.Prose | None = setting(None, "Working rules for the model, added after the first user message")
    tool_descriptions: _Descriptions | None = setting(None, "Descriptions of the context tools, by name")
    summary_rules: kind.Prose | None = setting(None, "How to summarise turns")
    distil_rules: kind.Prose | None = setting(None, "How to summarise summaries")
    checkpoint_every: kind.Count | None = setting(None, "Ask for a checkpoint after this many calls; 0 never asks")


def load_pack(name: str, project: Path) -> Pack:
    """The pack called `name`: the project's, else the user's, else the built-in one."""
    return _resolve(name, project, "compress.promptPack", ())


def _resolve(name: str, project: Path, asked_by: str, extending: tuple[Path, ...]) -> Pack:
    if not re.fullmatch(r"\w[\w .-]*", name):
        raise ConfigError(f"{asked_by} must be the name of a pack, not a path: {name!r}")
    folders = [paths.config_dir() / "packs"]
    # A cloned repository must not be able to replace the prompts of a user who never chose its pack.
    if name not in PACKS:
        roots = dict.fromkeys((project, paths.project_of(project)))
        folders[:0] = (root / ".billion-context" / "packs" for root in roots)
    files = [path for folder in folders if (path := folder / f"{name}.json").is_file()]
    # A file may extend the pack that it shadows.
    if file := next((file for file in files if file not in extending), None):
        overlay = _read(file)
        base = _resolve(overlay.extends, project, f"{file}: extends", (*extending, file))
        return _overlaid(replace(base, name=name), overlay, file)
    if name in PACKS:
        return PACKS[name]
    if files:
        raise ConfigError(f"{asked_by} leads in a circle, back to {name!r}")
    names = sorted({*PACKS, *(file.stem for folder in folders for file in folder.glob("*.json"))})
    places = " or ".join(map(str, folders))
    raise ConfigError(f"{asked_by} must be one of {', '.join(names)}: there is no {name}.json in {places}")


def _read(file: Path) -> PackFile:
    def unknown(key: Key, section: type[Section]) -> None:
        names = list(section.settings())
        hint = document.suggest(key[-1], {name: name for name in names}) or f"; a pack has {', '.join(names)}"
        raise ConfigError(f"{file}: unknown key {spell(key)}{hint}")

    return document.validate(PackFile, document.prune(document.read(file), PackFile, unknown), str(file))


def _overlaid(base: Pack, overlay: PackFile, file: Path) -> Pack:
    descriptions = overlay.tool_descriptions or {}
    if strays := sorted(descriptions.keys() - REGISTRY.keys()):
        tools = ", ".join(REGISTRY)
        raise ConfigError(f"{file}: {spell(('toolDescriptions', strays[0]))} must be one of {tools}")
    chosen = overlay.model_fields_set - {"name", "description", "extends", "tool_descriptions"}
    changes = {name: getattr(overlay, name) for name in chosen}
    return replace(base, tool_descriptions={**base.tool_descriptions, **descriptions}, **changes)
