"""Keeps every test away from the user's own folders, settings and proxy."""

import os

import pytest

from tests.proxy import folders_in, is_users_setting


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """An empty home, with the XDG folders in their usual places inside it."""
    folder = tmp_path_factory.mktemp("home")
    for name in filter(is_users_setting, list(os.environ)):
        monkeypatch.delenv(name)
    for name, value in folders_in(folder).items():
        monkeypatch.setenv(name, value)
    return folder
