"""Fast, exact mean average precision.

Names load on first use, so that a program pays only for the parts that it calls.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fastmap import kernels as kernels  # Says how to build a source tree that is not built.
from fastmap.errors import InputError as InputError
from fastmap.errors import InputWarning as InputWarning

if TYPE_CHECKING:
    from fastmap.analysis import compare as compare
    from fastmap.api import evaluate as evaluate
    from fastmap.boxes import box_iou as box_iou
    from fastmap.compat.coco import COCO as COCO
    from fastmap.compat.cocoeval import COCOeval as COCOeval
    from fastmap.compat.cocoeval import Params as Params
    from fastmap.compat.lvis import LVIS as LVIS
    from fastmap.compat.lvis import LVISResults as LVISResults
    from fastmap.compat.lvis_eval import LVISEval as LVISEval
    from fastmap.compat.patch import patch_pycocotools as patch_pycocotools
    from fastmap.metric import MeanAveragePrecision as MeanAveragePrecision
    from fastmap.protocols import PROTOCOLS as PROTOCOLS
    from fastmap.result import Result as Result
    from fastmap.rules import Protocol as Protocol
    from fastmap.steps import average_precision as average_precision
    from fastmap.steps import match as match

__version__ = "0.1.0"

_HOMES = {
    "compare": "analysis",
    "evaluate": "api",
    "box_iou": "boxes",
    "COCO": "compat.coco",
    "COCOeval": "compat.cocoeval",
    "Params": "compat.cocoeval",
    "LVIS": "compat.lvis",
    "LVISResults": "compat.lvis",
    "LVISEval": "compat.lvis_eval",
    "patch_pycocotools": "compat.patch",
    "MeanAveragePrecision": "metric",
    "PROTOCOLS": "protocols",
    "Result": "result",
    "Protocol": "rules",
    "average_precision": "steps",
    "match": "steps",
}
_SUBMODULES = ("analysis", "classification", "mask", "ranking")

__all__ = ["InputError", "InputWarning", *_HOMES]


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"fastmap.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'fastmap' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"fastmap.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*__all__, *_SUBMODULES, "__version__"})
