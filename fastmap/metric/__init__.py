"""mAP inside a training loop. See docs/training.md."""

from fastmap.metric.streaming import MeanAveragePrecision

__all__ = ["MeanAveragePrecision"]
