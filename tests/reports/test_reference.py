"""The CLI reference is what `--help` says."""

from pathlib import Path

from bili_launcher.reference import markdown


def test_the_cli_reference_is_current():
    page = Path(__file__).parents[2] / "docs/cli.md"
    assert page.read_text("utf-8") == markdown(), "run: python -m bili_launcher.reference > docs/cli.md"
