"""Evaluates shards on Dask's distributed scheduler, and merges the states.

    python examples/dask_shards.py [SCHEDULER_ADDRESS]

Without an address, it starts two workers on this machine. Only match states travel between
workers, never boxes or masks.
"""

import sys

from distributed import Client

import fastmap
from fastmap import sample

SHARDS, IMAGES_PER_SHARD = 6, 50


def batches(shard):
    """Stands in for a data loader and a model: yields (predictions, targets)."""
    scene = sample.scene(IMAGES_PER_SHARD, seed=shard)
    for image in range(IMAGES_PER_SHARD):
        found, drawn = scene.detection_image == image, scene.object_image == image
        prediction = {
            "boxes": scene.detection_box[found],
            "scores": scene.detection_score[found],
            "labels": scene.detection_class[found],
        }
        target = {
            "boxes": scene.object_box[drawn],
            "labels": scene.object_class[drawn],
            "image_id": shard * IMAGES_PER_SHARD + image,
        }
        yield [prediction], [target]


def evaluate_shard(shard):
    metric = fastmap.MeanAveragePrecision(box_format="xywh", threads=1)
    for predictions, targets in batches(shard):
        metric.update(predictions, targets)
    return metric


def merge_states(metrics):
    total = fastmap.MeanAveragePrecision()  # A new one, since a task must not change its inputs.
    for metric in metrics:
        total.merge(metric)
    return total


def evaluate_on(client):
    shards = client.map(evaluate_shard, range(SHARDS))
    return client.submit(merge_states, shards).result().compute()


def local_client():
    return Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)


if __name__ == "__main__":
    with Client(sys.argv[1]) if len(sys.argv) > 1 else local_client() as client:
        print(evaluate_on(client))
