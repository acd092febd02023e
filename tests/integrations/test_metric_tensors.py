"""torch tensors of every kind give the result of the arrays that they hold.

There is no GPU in these tests: a tensor subclass stands in for one, and counts transfers.
"""

import numpy as np
import pytest

import fastmap
from fastmap.kernels.batches import Collector, Column, Form
from tests.batches import assert_identical, feed, per_image
from tests.scenes import awkward_scene, with_poses
from tests.support import require

torch = require("torch")


class Remote(torch.Tensor):
    """Can be read only after `cpu()`, as on a device."""

    transfers = 0
    is_cpu = False

    def cpu(self):
        Remote.transfers += 1
        return self.as_subclass(torch.Tensor)

    def numpy(self, **_):
        raise TypeError("not on the host")

    __array__ = tolist = item = numpy


def pairs_for(iou_type, dtype=torch.float32):
    truth, results = with_poses(*awkward_scene(1), 1)
    pairs = per_image(truth, results, torch.tensor)
    for image in (image for pair in pairs for image in pair):
        corners = image["boxes"].reshape(-1, 4) / 4
        grid = torch.arange(50)[None]
        rows, columns = (
            (grid >= corners[:, [i]]) & (grid < corners[:, [i + 2]] + 9) for i in (0, 1)
        )
        image["masks"] = (rows[:, :, None] & columns[:, None]).to(
            dtype if iou_type == "segm" else bool
        )
        for key in image.keys() & {"boxes", "scores", "keypoints", "area"}:
            image[key] = image[key].clamp(max=400).to(dtype)
        if "image_id" in image:
            image["image_id"] = torch.tensor([image["image_id"]])
    return pairs


def converted(pairs, convert):
    return [[{key: convert(v) for key, v in image.items()} for image in pair] for pair in pairs]


def as_array(tensor):
    return tensor.double().numpy() if tensor.is_floating_point() else tensor.numpy()


def result_of(pairs, iou_type="bbox", size=4):
    metric = fastmap.MeanAveragePrecision(iou_type=iou_type, box_format="xywh")
    return feed(metric, pairs, size).compute()


@pytest.mark.filterwarnings("ignore::fastmap.InputWarning")
@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints"])
@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "bfloat16", "float8_e4m3fn"])
def test_every_float_type(dtype, iou_type):
    pairs = pairs_for(iou_type, getattr(torch, dtype))
    expected = result_of(converted(pairs, as_array), iou_type)
    for size in (1, 4):
        with torch.autocast("cpu", torch.float16):
            assert_identical(result_of(pairs, iou_type, size), expected)


def with_gradients(tensor):
    return tensor.clone().requires_grad_() * 1 if tensor.is_floating_point() else tensor


@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints"])
@pytest.mark.parametrize(
    "convert",
    [
        with_gradients,
        lambda tensor: torch.nn.Parameter(tensor, tensor.is_floating_point()),
        lambda tensor: with_gradients(tensor).as_subclass(Remote),
        lambda tensor: torch.stack([tensor, tensor], dim=-1)[..., 1],
        lambda tensor: torch.cat([tensor, tensor])[len(tensor) :],
        lambda tensor: tensor.transpose(0, -1).contiguous().transpose(0, -1),
        lambda tensor: (-1j * tensor).conj().imag if tensor.is_floating_point() else tensor,
        lambda tensor: tensor if tensor.is_floating_point() else tensor.to(torch.int16),
        lambda tensor: list(with_gradients(tensor)),
    ],
)
def test_tensors_of_any_kind(convert, iou_type):
    pairs = pairs_for(iou_type)
    expected = result_of(converted(pairs, as_array), iou_type)
    assert_identical(result_of(converted(pairs, convert), iou_type), expected)
    assert expected.map > 0


def test_a_batch_takes_one_transfer_for_each_field():
    pairs = converted(pairs_for("bbox"), lambda tensor: tensor.as_subclass(Remote))
    Remote.transfers = 0
    result_of(pairs[:4])
    assert Remote.transfers == len(["boxes", "scores", "labels"]) + len(
        ["boxes", "labels", "area", "iscrowd", "image_id"]
    )


def test_plain_tensors_are_read_in_place(monkeypatch):
    pairs = pairs_for("bbox")
    expected = result_of(converted(pairs, as_array))
    monkeypatch.delattr("fastmap.metric.arrays.on_host")
    assert_identical(result_of(pairs), expected)


def test_labels_that_their_float_type_may_have_rounded_are_refused():
    target = {"boxes": np.ones((1, 4)), "labels": torch.tensor([301], dtype=torch.bfloat16)}
    with pytest.raises(fastmap.InputError, match="too large for bfloat16"):
        fastmap.MeanAveragePrecision().update([{}], [target])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_every_half_precision_number_is_read_in_place(dtype):
    numbers = torch.arange(-(2**15), 2**15).to(torch.int16).view(dtype)
    collector = Collector([Column("labels", Form.LABEL), Column("scores", Form.NUMBER)], True)
    collector.read(({"labels": np.zeros(2**16, int), "scores": numbers},), None)
    np.testing.assert_array_equal(collector.columns[1].array[:, 0], numbers.double().numpy())
