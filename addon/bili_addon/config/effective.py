"""The configuration in force, and what it says about one call."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path

from pydantic import PrivateAttr
from pydantic.alias_generators import to_camel

from bili_addon import paths
from bili_addon.config.document import Key, Section, spell
from bili_addon.config.schema import Compress, Model, Provider, Settings
from bili_addon.config.values import Amount
from bili_addon.redaction import redact


@dataclass
class Provenance:
    """How a configuration came to be."""

    file: Path | None = None
    sources: dict[Key, str] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    # What flags and variables set, which outranks the file's provider and model entries too.
    forced: Compress = field(default_factory=Compress)


@dataclass(frozen=True)
class Entry:
    key: str
    value: object
    source: str


class Config(Settings):
    _provenance: Provenance = PrivateAttr(default_factory=Provenance)
    _matched: set[str] = PrivateAttr(default_factory=set)

    @property
    def file(self) -> Path | None:
        """The file that was read, if there was one."""
        return self._provenance.file

    @property
    def notices(self) -> list[str]:
        """Lines to show the user once, about keys that have no effect."""
        return self._provenance.notices

    @property
    def log_path(self) -> Path | None:
        if not self.log or (self.log_file or "").lower() == "off":
            return None
        return Path(self.log_file).expanduser() if self.log_file else paths.log_file()

    def provider_for(self, url: str, intercepted: bool) -> tuple[str, Provider] | None:
        """The longest key that fits `url`, and its entry. Only `protocol` is inherited from shorter keys."""
        if not self.providers:
            return None
        target = _canonical(url)
        targets = [target]
        if intercepted:
            # Plain HTTP has nothing to decrypt, so its own scheme fits it however it reached us.
            targets = [re.sub("^https?", "mitm", target), *(targets if target.startswith("http://") else [])]
        fitting = [key for prefix, key in self._prefixes if any(each.startswith(prefix) for each in targets)]
        if not fitting:
            return None
        self._matched.update(fitting)
        entry = self.providers[fitting[0]]
        protocol = next(filter(None, (self.providers[key].protocol for key in fitting)), None)
        return fitting[0], entry if protocol == entry.protocol else entry.model_copy(update={"protocol": protocol})

    def compress_for(self, url: str, intercepted: bool, model: str) -> Compress:
        """`compress` merged from global to provider to model."""
        _, provider = self.provider_for(url, intercepted) or ("", _blank(Provider))
        entry = provider.models.get(model, _blank(Model))
        layers = (self.compress, provider.compress, entry.compress, self._provenance.forced)
        return _merge(
            tuple((layer, *layer.model_fields_set) for layer in layers), entry.context, self.model_context_limit
        )

    def proxy_for(self, url: str, intercepted: bool) -> str | None:
        """The upstream proxy for `url`: "" for none, None where `HTTPS_PROXY` and the like are to decide."""
        _, provider = self.provider_for(url, intercepted) or ("", _blank(Provider))
        general = () if self.upstream_proxy_mode == "direct" else (self.upstream_proxy, self.proxy)
        fallback = None if self.upstream_proxy_mode == "auto" else ""
        return next((proxy for proxy in (provider.proxy, *general) if proxy is not None), fallback)

    def unmatched_providers(self) -> list[str]:
        """A line for each provider entry that no call to this process has fitted."""
        hints = {
            "https": "; an https:// key fits only /bili/ URLs, so write mitm:// for a launched client",
            "mitm": "; a mitm:// key fits only intercepted traffic, so write https:// for a /bili/ URL",
        }
        return [
            f"{spell(('providers', key))} has matched no traffic{hints.get(prefix.partition(':')[0], '')}"
            for prefix, key in self._prefixes
            if key not in self._matched
        ]

    def entries(self) -> list[Entry]:
        """Every value with its source, fit to show: proxies lose their user and password."""
        sources = self._provenance.sources
        return [
            Entry(spell(key), _shown(value), sources.get(key, "default"))
            for key, value in _leaves(self)
            if key[0] != "providers" or key in sources
        ]

    @cached_property
    def _prefixes(self) -> list[tuple[str, str]]:
        return sorted(((_canonical(key), key) for key in self.providers), key=lambda pair: -len(pair[0]))


def _canonical(url: str) -> str:
    """A URL without what does not tell providers apart, ending in one slash so that prefixes end at a segment."""
    scheme, _, rest = re.split("[?#]", url.strip())[0].partition("://")
    authority, _, path = rest.partition("/")
    host = authority.rpartition("@")[2].removesuffix(":80" if scheme == "http" else ":443")
    return f"{scheme.lower()}://{host.lower()}/{path}".rstrip("/") + "/"


@lru_cache
def _blank[S: Section](section: type[S]) -> S:
    return section()


@lru_cache(maxsize=256)
def _merge(layers: tuple[tuple[Compress, *tuple[str, ...]], ...], context: int | None, legacy: int | None) -> Compress:
    """Each layer comes with the names that it sets: equal values do not make equal layers."""
    merged = Compress()
    for layer, *_ in layers:
        merged = merged.overlaid(layer)
    limit = merged.model_context_limit
    if context:
        limit = Amount(min(limit.of(context), context) if limit else context)
    elif legacy:
        limit = Amount(limit.of(legacy) if limit else legacy)
    return merged.model_copy(update={"model_context_limit": limit})


def _leaves(value: object, at: Key = ()) -> Iterator[tuple[Key, object]]:
    if isinstance(value, Section):
        value = {to_camel(name): getattr(value, name) for name in type(value).model_fields}
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _leaves(inner, (*at, name))
    else:
        yield at, value


def _shown(value: object) -> object:
    if isinstance(value, Amount):
        return value.tokens or str(value)
    return redact(value) if isinstance(value, str) else value
