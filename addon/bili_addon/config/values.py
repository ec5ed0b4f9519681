"""The kinds of value that settings take, each read as people type it."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import Field, GetCoreSchemaHandler
from pydantic_core import core_schema

# A smaller figure is a slip, such as 30 for "30%" or 128 for "128k".
_FEWEST_TOKENS = 1000
_COUNT = re.compile(r"(\d{1,3}(?:[,_ ]\d{3})+|\d+(?:\.\d+)?) ?([km]?)")
_SCALE = {"": 1, "k": 1000, "m": 1_000_000}


@dataclass(frozen=True)
class Amount:
    """A number of tokens, or a share of the window."""

    tokens: int | None = None
    share: float = 1.0

    @classmethod
    def parse(cls, value: object) -> "Amount":
        if isinstance(value, Amount):
            return value
        if "%" in str(value) or str(value).startswith("0."):
            if share := _share(value):
                return cls(share=share)
        elif (tokens := _count(value)) >= _FEWEST_TOKENS:
            return cls(tokens)
        raise ValueError(f"{value} is too small")

    def of(self, window: int) -> int:
        return round(window * self.share) if self.tokens is None else self.tokens

    def __str__(self) -> str:
        return f"{self.share * 100:g}%" if self.tokens is None else str(self.tokens)


@dataclass(frozen=True)
class Form:
    """Annotates a type with how it is read, and with the words that describe it in errors and in the reference."""

    words: str
    read: Callable[[Any], object] = lambda value: value

    def __get_pydantic_core_schema__(self, source: object, handler: GetCoreSchemaHandler) -> core_schema.CoreSchema:
        inner = core_schema.is_instance_schema(Amount) if source is Amount else handler(source)
        schema = core_schema.no_info_before_validator_function(self.read, inner)
        return core_schema.custom_error_schema(schema, "form", custom_error_message=self.words)


def _count(value: object) -> int:
    match = _COUNT.fullmatch(str(value).strip().lower())
    if not match:
        raise ValueError(f"{value} is not a count")
    digits, unit = match.groups()
    number = Decimal(re.sub("[,_ ]", "", digits)) * _SCALE[unit]
    # In much of the world "8.000" is eight thousand.
    if number != int(number) or (not unit and re.search(r"\.\d{3}$", digits)):
        raise ValueError(f"{value} is not a whole number")
    return int(number)


def _share(value: object) -> float:
    text = str(value).strip()
    number = float(text.removesuffix("%"))
    share = number / 100 if text.endswith("%") or (number > 1 and number.is_integer()) else number
    if not 0 <= share <= 1:
        raise ValueError(f"{value} is not a share")
    return share


def _word(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _names(value: object) -> list[str]:
    names = value.split(",") if isinstance(value, str) else value
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise ValueError("not a list of names")
    return list(dict.fromkeys(name.strip() for name in names if name.strip()))


def is_host(name: str) -> bool:
    """Whether a certificate could name it."""
    return bool(re.fullmatch(r"[\w:-]{1,63}(\.[\w-]{1,63})*\.?", name))


def _host(name: str) -> str:
    # Subdomains are always included, so "*.example.com" says no more than "example.com".
    host = (urlsplit(name if "://" in name else f"//{name}").hostname or "").removeprefix("*.").strip(".")
    if not is_host(host):
        raise ValueError(f"{name} is not a host")
    return host


def _hosts(value: object) -> list[str]:
    return list(dict.fromkeys(map(_host, _names(value))))


def _proxy(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError("not a URL")
    if not (text := value.strip()):
        return ""
    url = urlsplit(text if "://" in text else f"http://{text}")
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0 or url.path.strip("/") or " " in text:
        raise ValueError("not the URL of an HTTP proxy")
    return f"{url.scheme}://{url.netloc}"


def _trimmed(value: object) -> object:
    return value.strip() if isinstance(value, str) else value


def _lines(value: object) -> object:
    return "\n".join(value) if isinstance(value, list) and all(isinstance(line, str) for line in value) else value


Switch = Annotated[bool, Form("true or false", _word)]
Text = Annotated[str, Field(min_length=1), Form("text", _trimmed)]
Prose = Annotated[str, Form("text, or a list of lines", _lines)]
Count = Annotated[int, Form("a whole number, 0 or more", _count)]
Positive = Annotated[int, Field(gt=0), Form("a whole number, 1 or more", _count)]
Port = Annotated[int, Field(le=65535), Form("a port number, up to 65535", _count)]
Number = Annotated[float, Field(ge=0, allow_inf_nan=False), Form("a number, 0 or more", str)]
Tokens = Annotated[int, Form('tokens, such as 8000 or "8k"', _count)]
Window = Annotated[int, Field(ge=_FEWEST_TOKENS), Form('1000 tokens or more, such as 128000 or "128k"', _count)]
Size = Annotated[Amount, Form('1000 tokens or more (60000, "60k", "1.5m") or a share ("30%")', Amount.parse)]
Share = Annotated[float, Form('a share, such as 0.25 or "25%"', _share)]
Threshold = Annotated[float, Field(gt=0), Form('a share above zero, such as 0.75 or "75%"', _share)]
Names = Annotated[tuple[str, ...], Form('a list of names or globs, such as ["skill", "todo*"]', _names)]
Hosts = Annotated[tuple[str, ...], Form('a list of hosts, such as ["llm.example.com"]', _hosts)]
ProxyUrl = Annotated[str, Form('an http:// or https:// URL (not SOCKS), or "" for no proxy', _proxy)]
ProxyMode = Annotated[Literal["auto", "manual", "direct"], Form('"auto", "manual" or "direct"', _word)]
MemoryScope = Annotated[Literal["provider", "project", "off"], Form('"provider", "project" or "off"', _word)]
Protocol = Annotated[
    Literal["anthropic", "openai", "responses", "google"], Form('"anthropic", "openai", "responses" or "google"', _word)
]
