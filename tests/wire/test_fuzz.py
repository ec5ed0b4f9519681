"""A few cases of each fuzzer, so that the harness stays in working order."""

import random

import pytest

from tests.wire.fuzz import TARGETS


@pytest.mark.parametrize("target", TARGETS)
def test_the_first_cases_hold(target):
    for seed in range(300):
        TARGETS[target](random.Random(seed))
