"""Tensors of any type and device as arrays, without importing torch."""

import sys
from collections import defaultdict
from collections.abc import Sequence
from typing import Any


def _widened(tensor: Any) -> Any:
    """NumPy lacks bfloat16 and float8, and float32 holds every narrower float exactly."""
    name = str(tensor.dtype)
    return tensor.float() if "float16" in name or "float8" in name else tensor


def from_tensor(value: Any) -> Any:
    """A tensor, or each tensor of a list, as an array. Anything else stays as it is."""
    if isinstance(value, list | tuple) and value and hasattr(value[0], "detach"):
        return list(map(from_tensor, value))
    if not hasattr(value, "detach"):
        return value
    tensor = _widened(value.detach()).cpu()
    return (tensor.resolve_neg() if hasattr(tensor, "resolve_neg") else tensor).numpy()


def on_host(values: Sequence[Any]) -> list[Any]:
    """The values with tensors as arrays. A transfer waits for the device, so they go as one."""
    torch, values = sys.modules.get("torch"), list(values)
    alike = defaultdict(list)
    for place, value in enumerate(values):
        if torch and isinstance(value, torch.Tensor) and len(values) > 1:
            alike[value.device, value.dtype].append(place)
        else:
            values[place] = from_tensor(value)
    for places in alike.values():
        assert torch
        tensors = [values[place].detach() for place in places]
        joined = from_tensor(torch.cat([_widened(tensor).reshape(-1) for tensor in tensors]))
        stop = 0
        for place, tensor in zip(places, tensors, strict=True):
            start, stop = stop, stop + tensor.numel()
            values[place] = joined[start:stop].reshape(tensor.shape)
    return values
