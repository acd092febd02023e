"""Shared data and optional packages. Missing ones skip a test, except under CI=true."""

import importlib
import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"


def missing(what):
    if os.environ.get("CI") == "true":
        pytest.fail(f"{what} is missing", pytrace=False)
    pytest.skip(f"{what} is missing", allow_module_level=True)


def shared(relative_path):
    path = SHARED / relative_path
    if not path.exists():
        missing(f"../shared/{relative_path}")
    return path


def stored(figures):
    """Figures that NumPy 2.4 averaged. Older releases add in another order, as the oracles do."""
    return pytest.approx(figures, rel=0, abs=1e-15)


def require(module_name):
    try:
        return importlib.import_module(module_name)
    except ImportError:
        missing(f"the package {module_name}")
