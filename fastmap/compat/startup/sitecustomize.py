"""Applies the patch in each Python process that has this folder on its PYTHONPATH.

`fastmap run` puts it there, so that child processes are covered however they are started.
"""

import os
import sys
from importlib import import_module

_HERE = os.path.dirname(os.path.abspath(__file__))


def _patch() -> None:
    # A fastmap that is not installed, such as a source tree's, is still found.
    sys.path.append(os.path.normpath(os.path.join(_HERE, "..", "..", "..")))
    try:
        import_module("fastmap.compat.patch").patch_pycocotools()
    except ImportError as error:  # A child process may be another Python altogether.
        print(f"fastmap: {sys.executable} runs without the patch: {error}", file=sys.stderr)
    finally:
        sys.path.pop()


def _run_hidden_namesake() -> None:
    """Python runs only the first sitecustomize, but the environment may have its own."""
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != _HERE]
    this = sys.modules.pop(__name__)
    try:
        import_module(__name__)
    except ModuleNotFoundError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


if __name__ == "sitecustomize":
    _patch()
    _run_hidden_namesake()
