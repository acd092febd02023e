from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from fastmap.tables import Array

_Lists = defaultdict[Any, list[Any]]

def index_annotations(
    annotations: Iterable[Any], with_classes: bool
) -> tuple[dict[Any, Any], _Lists, _Lists]: ...
def gather(by_image: Any, by_id: Any, images: Iterable[Any]) -> list[Any]: ...
def add_box_fields(results: list[Any], boxes: Array, areas: Array) -> None: ...
def number_results(results: list[Any], with_crowd: bool) -> None: ...
