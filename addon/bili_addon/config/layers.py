"""Loads the configuration: the file, then variables, then flags."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from bili_addon import paths
from bili_addon.config import document
from bili_addon.config.document import ConfigError, Key, Section, Tree, spell
from bili_addon.config.effective import Config, Provenance
from bili_addon.config.ignored import IGNORED
from bili_addon.config.schema import Settings, variable_of
from bili_addon.config.values import is_host

# The one list that adds up: a host named by a flag does not stop the file's hosts from being intercepted.
_DOMAINS = ("mitm", "domains")


def load(file: Path | None = None, flags: Mapping[str, object] | None = None) -> Config:
    """Read the configuration. `flags` is keyed like the file, with dots; a flag that is None was not given."""
    provenance = Provenance()
    usual = paths.config_file()
    file = file.expanduser() if file else usual
    tree: Tree = {}
    if file != usual or os.path.lexists(file):
        provenance.file = file.absolute()
        tree = _read(file, provenance.notices)
        provenance.sources = dict.fromkeys(_keys_in(tree), "file")
    elif os.environ.get("BILI_CONFIG_FILE"):
        provenance.notices.append(f"BILI_CONFIG_FILE names {file}, which does not exist")
    config = document.validate(Config, tree, str(file))

    forced: Tree = {}
    for source, key, value in _overrides(flags or {}):
        layer = _nest(key, value)
        alone = document.validate(Config, layer, source)
        if key == _DOMAINS:
            layer = _nest(key, config.mitm.domains + alone.mitm.domains)
            source = f"{provenance.sources[key]}, {source}" if key in provenance.sources else source
        tree, forced = _merged(tree, layer), _merged(forced, layer)
        provenance.sources[key] = source
        config = document.validate(Config, tree, source)
    provenance.forced = Config.model_validate(forced).compress
    config._provenance = provenance
    return config


def _overrides(flags: Mapping[str, object]) -> Iterator[tuple[str, Key, object]]:
    """What variables and flags set, the strongest last."""
    known = dict(document.fields(Settings))
    for key, field in known.items():
        variable = variable_of(field)
        if variable and (text := os.environ.get(variable, "").strip()):
            yield variable, key, text
    for name, value in flags.items():
        if (key := tuple(name.split("."))) not in known:
            raise ConfigError(f"flag: {name} is not a setting")
        if value not in (None, (), []):
            yield "flag", key, value


def _read(file: Path, notices: list[str]) -> Tree:
    ignored: list[str] = []
    problems: list[str] = []

    def unknown(key: Key, section: type[Section]) -> None:
        if key[-1] in IGNORED.get(section, ()):
            ignored.append(spell(key))
            return
        # A key is as often misplaced as misspelt. The section's own keys come last, to win a tie.
        choices = {inner[-1]: spell(inner) for inner, _ in document.fields(Settings) if inner[0] == "compress"}
        choices |= {inner[-1]: spell(inner) for inner, _ in document.fields(section)}
        choices |= {name: name for name in section.settings()}
        problems.append(f"unknown key {spell(key)}{document.suggest(key[-1].rpartition('.')[2], choices)}")

    tree = document.read(file)
    if isinstance(tree.get("providers"), dict):
        tree["providers"] = _by_url(tree["providers"], problems)
    known: Tree = document.prune(tree, Settings, unknown)
    if ignored:
        problems.append(f"these keys have no effect here: {', '.join(ignored)}")
    notices.extend(f"{file}: {problem}" for problem in problems)
    return known


def _by_url(providers: Tree, problems: list[str]) -> Tree:
    """Provider entries keyed by URL. An entry with a name goes under the URL that it binds, whose own fields win."""
    table = {key: entry for key, entry in providers.items() if _is_url(key)}
    for name, entry in providers.items():
        if _is_url(name):
            continue
        if isinstance(entry, dict) and _is_url(url := str(entry.pop("bind", ""))):
            url = next((key for key in table if key.rstrip("/") == url.rstrip("/")), url)
            table[url] = _merged(entry, table.get(url, {}))
        else:
            problems.append(
                f"{spell(('providers', name))} matches nothing: a key is a mitm://, https:// or http:// URL"
            )
    return table


def _is_url(key: str) -> bool:
    found = re.match(r"(?i)\s*(?:mitm|https?)://(?:[^/]*@)?(?:\[([^]]*)\]|\*?\.?([^/:?#\s]*))", key)
    return bool(found and is_host(found[1] or found[2] or ""))


def _nest(key: Key, value: object) -> Tree:
    return {key[0]: _nest(key[1:], value) if key[1:] else value}


def _merged(under: Any, over: Any) -> Any:
    if isinstance(under, dict) and isinstance(over, dict):
        return under | {name: _merged(under.get(name), value) for name, value in over.items()}
    return over


def _keys_in(tree: Tree, at: Key = ()) -> Iterator[Key]:
    for name, value in tree.items():
        yield from _keys_in(value, (*at, name)) if isinstance(value, dict) else [(*at, name)]
