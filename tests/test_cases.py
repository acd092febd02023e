import json
import warnings

import pytest

import fastmap
from tests.cases import assert_mentions, case, every_case
from tests.scenes import minus_one_for_nan

OPTIONS = {"maxDets": "max_detections", "kpt_oks_sigmas": "keypoint_sigmas"}


@every_case
@pytest.mark.parametrize("parsed", [False, True])
def test_each_case_has_its_outcome(name, parsed):
    *inputs, expected = case(name)
    if parsed and name != "truncated-results":
        inputs = [json.loads(path.read_bytes()) for path in inputs]
    options = {OPTIONS[key]: value for key, value in expected.get("params", {}).items()}
    options["iou_type"] = expected["iou_type"]
    if "error_mentions" in expected:
        with pytest.raises(fastmap.InputError) as error:
            fastmap.evaluate(*inputs, **options)
        assert_mentions(error.value, expected["error_mentions"])
        return
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = fastmap.evaluate(*inputs, **options)
    assert minus_one_for_nan(list(result.summary.values())).tolist() == expected["stats"]
    assert [str(warning.message) for warning in caught] == list(result.warnings)
    assert len(caught) == ("warning_mentions" in expected)
    for warning in caught:
        assert (warning.category, warning.filename) == (fastmap.InputWarning, __file__)
        assert_mentions(warning.message, expected["warning_mentions"])
