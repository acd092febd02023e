import re
from pathlib import Path

import fastmap

LAYERS = [
    "kernels tables arguments errors memory threads",
    "evaluation engine curves figures result text boxes rules protocols",
    "formats",
    "api steps metric torchmetrics compat mask analysis ranking classification",
    "cli __init__ __main__",
]
HEIGHTS = {name: height for height, layer in enumerate(LAYERS) for name in layer.split()}
PACKAGE = Path(fastmap.__file__).parent


def test_imports_point_only_towards_the_core():
    upward = []
    for path in [*PACKAGE.rglob("*.py"), *PACKAGE.rglob("*.pyx")]:
        own = path.relative_to(PACKAGE).with_suffix("").parts[0]
        for used in re.findall(
            r"^\s*(?:from|c?import) fastmap\.(\w+)", path.read_text("utf-8"), re.M
        ):
            stands_apart = own in ("reference", "sample")
            if used != own and (stands_apart or HEIGHTS.get(used, 0) > HEIGHTS[own]):
                upward.append((path.name, used))
    assert upward == []
