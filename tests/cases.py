"""The odd and broken files of ../shared/cases."""

import json

import pytest

from tests.support import SHARED, shared

# Without the folder, one placeholder case skips, or fails under CI.
NAMES = sorted(path.parent.name for path in SHARED.glob("cases/*/expect.json")) or ["absent"]
every_case = pytest.mark.parametrize("name", NAMES)


def case(name):
    """The two paths and the expected outcome."""
    folder = shared(f"cases/{name}")
    return folder / "gt.json", folder / "dt.json", json.loads((folder / "expect.json").read_text())


def assert_mentions(message, words):
    assert [word for word in words if word not in str(message).lower()] == [], message
