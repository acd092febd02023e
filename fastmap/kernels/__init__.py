"""The compiled loops. They trust their arguments: the Python layer validates first."""

from importlib.util import find_spec

if find_spec("fastmap.kernels._memoryviews") is None:
    raise ImportError(
        "fastmap's kernels are not built for this Python. Run `pip install -e .` in the source "
        "tree, or import an installed fastmap from another folder."
    )
