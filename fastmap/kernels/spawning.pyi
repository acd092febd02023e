from collections.abc import Callable
from typing import Any

def start_apart(
    start_new_thread: Callable[..., int], worker: Callable[..., None], arguments: tuple[Any, ...]
) -> None: ...
