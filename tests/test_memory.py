import os
import pickle
import tracemalloc

import numpy as np
import pytest

import fastmap
from fastmap import memory


@pytest.mark.parametrize("shape", [0, 5, (3, 400_000)])
def test_working_arrays_behave_like_any_other(shape):
    array = memory.full(shape, 7, np.int32)
    assert array.flags.writeable and array.flags.c_contiguous and array.flags.aligned
    assert np.array_equal(pickle.loads(pickle.dumps(memory.copy(array))), np.full(shape, 7))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_writes_only_its_own_copy():
    array = memory.full(1 << 20, 1.0)
    if (child := os.fork()) == 0:
        array[0] = 2
        os._exit(0)
    os.waitpid(child, 0)
    assert array[0] == 1


def test_working_memory_does_not_grow_with_the_number_of_caps():
    count, caps = 5000, range(1, 101)
    boxes = np.tile([0.0, 0.0, 50.0, 50.0], (count, 1))
    truth = {"image_id": np.arange(count), "category_id": np.ones(count, int), "bbox": boxes}
    results = truth | {"score": np.linspace(0, 1, count)}
    result = fastmap.evaluate(truth, results, iou_thresholds=0.5, max_detections=caps, threads=1)
    tracemalloc.start()
    try:
        assert (result.recall[0, 0, 0] == 1).all()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < result.precision.nbytes + result.scores.nbytes + 500 * count
