"""Counting with real tiktoken, whose o200k_base is swapped for a tiny vocabulary with a local source."""

import base64
import hashlib

import pytest

from bili_addon import paths
from bili_addon.models import tokenizer

PLUGIN = """
from tiktoken.load import load_tiktoken_bpe
ENCODING_CONSTRUCTORS = {{"o200k_base": lambda: dict(
    name="tiny", pat_str=r"\\S+|\\s+(?!\\S)|\\s+", special_tokens={{"<|end|>": 999}},
    mergeable_ranks=load_tiktoken_bpe({source!r}, {digest!r}),
)}}
"""


@pytest.fixture(autouse=True)
def source(tmp_path, monkeypatch):
    tokens = [bytes([byte]) for byte in range(256)] + [b"ab"]
    source = tmp_path / "tiny.tiktoken"
    source.write_bytes(b"".join(b"%s %d\n" % (base64.b64encode(token), rank) for rank, token in enumerate(tokens)))
    digest = hashlib.sha256(source.read_bytes()).hexdigest()
    plugin = paths.private_dir(tmp_path / "tiktoken_ext") / "openai_public.py"
    plugin.write_text(PLUGIN.format(source=str(source), digest=digest))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(tokenizer, "_FILE", hashlib.sha1(bytes(source)).hexdigest())
    monkeypatch.setattr(tokenizer, "_SHA256", digest)
    return source


def test_counting_never_fetches():
    assert tokenizer.count("ab") is None
    assert not tokenizer.present()


def test_a_fetched_vocabulary_counts_any_text():
    tokenizer.fetch()
    assert tokenizer.count("ab ab <|end|>\ud83d" + " " * 1_000_000) == 12 + 1_000_000


def test_a_damaged_vocabulary_is_absent_until_fetched_again():
    tokenizer.fetch()
    [file] = (paths.data_dir() / "tiktoken").iterdir()
    assert file.stat().st_mode & 0o777 == 0o600
    file.write_bytes(b"cut short")
    assert tokenizer.count("ab") is None
    tokenizer.fetch()
    assert tokenizer.present()


def test_a_failed_fetch_gives_its_cause(source):
    source.unlink()
    with pytest.raises(OSError, match=r"could not download the vocabulary: .*No such file"):
        tokenizer.fetch()
