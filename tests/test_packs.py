"""Prompt packs from files."""

import json
from dataclasses import replace

import pytest

from bili_addon import paths
from bili_addon.config import ConfigError
from bili_addon.config.packs import load_pack
from bili_addon.fold.prompts import PACKS


def save(name, content, project=None):
    folder = project / ".billion-context" if project else paths.config_dir()
    file = paths.private_dir(folder / "packs") / f"{name}.json"
    file.write_text(json.dumps(content))
    return file


def test_a_pack_changes_only_what_it_sets(tmp_path):
    save("mine", {"summaryRules": ["One.", "Two."], "toolDescriptions": {"compress": "Fold."}, "checkpointEvery": 0})
    default = PACKS["default"]
    tools = {**default.tool_descriptions, "compress": "Fold."}
    expected = replace(default, name="mine", summary_rules="One.\nTwo.", tool_descriptions=tools, checkpoint_every=0)
    assert load_pack("mine", tmp_path) == expected


def test_a_projects_pack_comes_first_and_may_extend_the_users(tmp_path):
    save("team", {"guide": "user", "distilRules": "user"})
    save("team", {"extends": "team", "guide": "project"}, tmp_path)
    pack = load_pack("team", tmp_path)
    assert (pack.guide, pack.distil_rules) == ("project", "user")


def test_a_projects_pack_is_found_from_its_subfolders(tmp_path):
    (tmp_path / ".git").mkdir()
    save("team", {"guide": "project"}, tmp_path)
    assert load_pack("team", tmp_path / "src/deep").guide == "project"


def test_only_the_user_can_replace_a_built_in_pack(tmp_path):
    save("default", {"guide": "project"}, tmp_path)
    assert load_pack("default", tmp_path) == PACKS["default"]
    save("default", {"guide": "user"})
    assert load_pack("default", tmp_path).guide == "user"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"guide": 3}, "guide must be text, or a list of lines, not 3"),
        ({"distillRules": "x"}, "unknown key distillRules; did you mean distilRules?"),
        ({"toolDescriptions": {"zip": "x"}}, "toolDescriptions.zip must be one of"),
        ({"extends": "mine"}, "extends leads in a circle"),
        ({"extends": "gone"}, "extends must be one of"),
        ({"extends": "../mine"}, "extends must be the name of a pack"),
    ],
)
def test_a_bad_pack_names_file_key_and_form(tmp_path, content, message):
    file = save("mine", content)
    with pytest.raises(ConfigError) as error:
        load_pack("mine", tmp_path)
    assert str(error.value).startswith(f"{file}: {message}")
