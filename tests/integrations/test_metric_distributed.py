"""Two torch.distributed processes, and a Dask cluster, all on the loopback interface."""

import os
import runpy
import socket
import subprocess
import sys
from datetime import timedelta

import fastmap
from tests.batches import assert_identical, feed, metric_for, per_image
from tests.scenes import awkward_scene
from tests.support import ROOT, require


def one_rank(rank, store):
    import torch
    from torchmetrics.utilities.distributed import gather_all_tensors

    from fastmap.torchmetrics import MeanAveragePrecision as Adapter

    torch.distributed.init_process_group(
        "gloo", f"file://{store}", timedelta(seconds=120), world_size=2, rank=rank
    )
    truth, results = awkward_scene(1, images=7)
    pairs, expected = per_image(truth, results), fastmap.evaluate(truth, results)
    padded = [pairs[i] for i in torch.utils.data.DistributedSampler(pairs)]
    assert 2 * len(padded) > len(pairs)

    metric = feed(metric_for(truth), padded, 3)
    local = metric.compute()
    for _ in range(2):
        assert_identical(metric.gather().compute(), expected)
    assert_identical(metric.compute(), local)
    alone = [torch.distributed.new_group([each]) for each in range(2)][rank]
    assert_identical(metric.gather(alone).compute(), local)
    assert_identical(feed(metric_for(truth), pairs if rank else []).gather().compute(), expected)

    whole = feed(Adapter("xywh", sync_on_compute=False), pairs).compute()["map"]
    for gather in (None, lambda tensor, group: gather_all_tensors(tensor, group)):
        adapter = feed(Adapter("xywh", dist_sync_fn=gather), padded[:2])
        assert adapter.compute()["map"] != whole
        assert feed(adapter, padded[2:]).compute()["map"] == whole
    assert feed(Adapter("xywh"), pairs if rank else []).compute()["map"] == whole
    each_step = Adapter("xywh", dist_sync_on_step=True)
    assert each_step(*zip(*padded, strict=True))["map"] == whole
    torch.distributed.destroy_process_group()


def test_two_ranks(tmp_path):
    require("torchmetrics")
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    command = [sys.executable, "-m", "tests.integrations.test_metric_distributed"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": loopback}
    ranks = [
        subprocess.Popen([*command, str(rank), tmp_path / "store"], cwd=ROOT, env=environment)
        for rank in range(2)
    ]
    try:
        assert [rank.wait(240) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()


def test_the_dask_example():
    require("distributed")
    path = ROOT / "examples/dask_shards.py"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(
        [sys.executable, path], env=environment, capture_output=True, text=True, timeout=240
    )
    example, metric = runpy.run_path(str(path)), fastmap.MeanAveragePrecision(box_format="xywh")
    for shard in range(example["SHARDS"]):
        for batch in example["batches"](shard):
            metric.update(*batch)
    assert done.stdout == f"{metric.compute()}\n", done.stderr
    assert metric.compute().map > 0.3


if __name__ == "__main__":
    one_rank(int(sys.argv[1]), sys.argv[2])
