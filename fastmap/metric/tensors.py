"""Tensors of any type and device as arrays, without importing torch."""

import sys
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from fastmap.arguments import unwrapped, widened


def from_tensor(value: Any) -> Any:
    """A tensor, or each tensor of a list, as an array. Anything else stays as it is."""
    if isinstance(value, list | tuple) and value and hasattr(value[0], "detach"):
        return list(map(from_tensor, value))
    return unwrapped(value)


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
        joined = from_tensor(torch.cat([widened(tensor).reshape(-1) for tensor in tensors]))
        stop = 0
        for place, tensor in zip(places, tensors, strict=True):
            start, stop = stop, stop + tensor.numel()
            values[place] = joined[start:stop].reshape(tensor.shape)
    return values
