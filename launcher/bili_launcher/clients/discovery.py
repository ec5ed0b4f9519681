"""Reads a client's own settings for the hosts that it will call, and for whatever would bypass us.

JSON, TOML, YAML and .env files all spell a setting as a key, a separator and a value. So one pattern reads them all,
and a file that its own client would refuse cannot stop a launch.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise, takewhile
from pathlib import Path
from urllib.parse import urlsplit

from bili_addon.config.values import is_host
from bili_addon.transport.addresses import address_of
from bili_certs.bundle import TRUST_VARIABLES
from bili_launcher.clients.client import Client

# In YAML, what follows a colon may be the first key of a nested mapping.
SETTING = re.compile(r"""([\w-]+)["']?[ \t]*[:=]\s*+(?![\w-]+:\s)["']?([^\s"'{}\[\]][^\s"'{}]*)""")
COMMENT = re.compile(r"^\s*(#|//).*", re.MULTILINE)
REFERENCE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}|\{env:(\w+)\}|\$(\w+)")
ENDPOINT_KEY = re.compile(r"(?i).*(base[-_]?url|api[-_]?base)|api|endpoint")
# A variable is held to a vendor's name, because a project's .env has base URLs of its own.
ENDPOINT_VARIABLE = re.compile(
    r"(AIDER|ANTHROPIC|AZURE|CODE_ASSIST|COPILOT_PROVIDER|DASHSCOPE|DEEPSEEK|GEMINI|GOOGLE_GEMINI|GOOGLE_VERTEX|KIMI"
    r"|LITELLM|LLM|LM_STUDIO|MOONSHOT|OLLAMA|OPENAI|OPENROUTER)(_\w+)?_(BASE_URL|API_BASE)"
    r"|(AZURE_OPENAI|CODE_ASSIST)_ENDPOINT|OLLAMA_HOST"
)
REGION_VARIABLE = re.compile(r"CLOUD_ML_REGION|GOOGLE_CLOUD_LOCATION|(GOOGLE_)?VERTEX(AI)?_(LOCATION|REGION)\w*")
OVERRIDE = re.compile("|".join([*TRUST_VARIABLES, "(HTTPS?|NO)_PROXY", "(https?|no)_proxy", "httpProxy"]))
PROMPT_FLAGS = ("-p", "--prompt", "--print", "-m", "--message", "--")


@dataclass(frozen=True)
class Findings:
    endpoints: list[str]
    # Settings that may take the client past us, each with its file.
    overrides: dict[str, Path]
    # Variables from the user's own settings that the proxy is to obey.
    adopted: dict[str, str]

    @property
    def hosts(self) -> list[str]:
        """Those to decrypt. A bare name is left out, as it would cover a whole top-level domain."""
        hosts = (urlsplit(url).hostname or "" for url in self.endpoints if url.startswith("https:"))
        return [host for host in hosts if "." in host or host == "localhost" or address_of(host)]


def discover(client: Client, arguments: Sequence[str] = ()) -> Findings:
    """What the client's files, the environment and the command line say about where its calls will go."""
    adopted = dict(read_settings(client.adopted))
    overriding = {file: text for file, text in read_settings(client.overriding) if file not in adopted}
    files = dict(read_settings(client.files)) | overriding | adopted
    texts = [*files.values(), *(os.environ.get(name, "") for name in client.inline), *_option_texts(arguments)]
    variables = [(name, value) for name, value in os.environ.items() if name.isupper()]
    settings = [*variables, *(setting for text in texts for setting in _settings_in(text))]
    urls = [*(_endpoint(key, value) for key, value in settings), *client.catalogue("\n".join(texts))]
    obeyed = {key: value for text in adopted.values() for key, value in _overrides_in(text).items()}
    if own_proxy := os.environ.get(client.proxy_variable):
        obeyed |= dict.fromkeys(("HTTPS_PROXY", "https_proxy"), own_proxy)
    return Findings(
        endpoints=list(dict.fromkeys(filter(_is_url, urls))),
        overrides={key: file for file, text in overriding.items() for key in _overrides_in(text)},
        adopted=obeyed,
    )


def expand(text: str) -> str:
    """Fill in variables, in each of the ways that clients write them."""
    return REFERENCE.sub(lambda found: os.environ.get(found[1] or found[3] or found[4]) or found[2] or "", text)


def read_settings(patterns: Sequence[str]) -> Iterator[tuple[Path, str]]:
    """Each file that these patterns match, with its text. A pattern that begins with an unset variable has none."""
    here = Path.cwd()
    for pattern in patterns:
        if (required := re.match(r"\$\{(\w+):-\}", pattern)) and not os.environ.get(required[1]):
            continue
        path = Path(expand(pattern)).expanduser()
        plain = Path(*takewhile(lambda part: "*" not in part, path.parts[:-1]))
        for folder in dict.fromkeys(base / plain for base in (*reversed(here.parents), here)):
            with suppress(OSError):
                for file in filter(Path.is_file, sorted(folder.glob(str(path.relative_to(plain))))):
                    yield file, file.read_text("utf-8-sig", errors="replace")


def _option_texts(arguments: Sequence[str]) -> Iterator[str]:
    """Options as `key=value`, so that `--base-url URL` and `-c base_url=URL` read like lines of a file."""
    for option, following in pairwise([*arguments, ""]):
        if option.startswith("-") and option.partition("=")[0] not in PROMPT_FLAGS:
            name, _, value = option.partition("=")
            yield f"{name}={value or following}\n{value or following}"


def _settings_in(text: str) -> list[tuple[str, str]]:
    return SETTING.findall(expand(COMMENT.sub("", text)).replace("\\/", "/"))


def _overrides_in(text: str) -> dict[str, str]:
    return {key: value for key, value in _settings_in(text) if OVERRIDE.fullmatch(key)}


def _endpoint(key: str, value: str) -> str:
    """The base URL that a setting gives, or nothing if it is about something else."""
    if REGION_VARIABLE.fullmatch(key) and value not in ("", "global"):
        return f"https://{value}-aiplatform.googleapis.com"
    if not (ENDPOINT_VARIABLE if key.isupper() else ENDPOINT_KEY).fullmatch(key):
        return ""
    return f"http://{value}" if key == "OLLAMA_HOST" and "://" not in value else value.strip()


def _is_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        host = url.hostname or ""
        return url.scheme in ("http", "https") and url.port != 0 and host.isascii() and is_host(host)
    except ValueError:
        return False
