import numpy as np
import pytest

from fastmap import InputError, InputWarning, average_precision
from fastmap.classification import AVERAGES, average_precision_score, precision_recall_curve
from fastmap.engine import tallies
from tests.support import require

metrics = require("sklearn.metrics")
pytestmark = pytest.mark.filterwarnings("ignore:No positive class")


@pytest.fixture(params=["whole", "in pieces"])
def pieces(request, monkeypatch):
    if request.param == "in pieces":
        monkeypatch.setattr(tallies, "BLOCK_CELLS", 30)
        monkeypatch.setattr(tallies, "BAND_LENGTH", 16)


def tied_case(seed, shape):
    rng = np.random.default_rng(seed)
    values = [0.0, -0.0, *rng.normal(0, 9, rng.choice([1, 5, 500]))]
    scores = rng.choice(values, shape).astype(rng.choice(["f2", "f4", "f8", "i8", "?"]))
    truth = rng.random(shape) < rng.choice(
        [0, 0.05, 0.4, 0.9, 1], shape[1:], p=[0.1, 0.3, 0.3, 0.2, 0.1]
    )
    weights = rng.choice([0, 1, *rng.random(5)], shape[0]) if seed % 2 else None
    if weights is not None:
        weights[0] = 0.5
    return truth.astype(rng.choice(["?", "i8", "f4"])), scores, weights


def widened(scores):
    """From 1.10, scikit-learn rounds its sums to the scores' own float type."""
    scores = np.asarray(scores)
    return scores.astype(np.float64) if scores.dtype.kind == "f" else scores


def assert_agrees(truth, scores, **options):
    expected = metrics.average_precision_score(truth, widened(scores), **options)
    assert average_precision_score(truth, scores, **options) == pytest.approx(expected, abs=1e-12)


def test_binary_scores_agree_with_scikit_learn(pieces):
    for seed in range(80):
        truth, scores, weights = tied_case(seed, ([1, 2, 9, 100, 700][seed % 5],))
        assert_agrees(truth, scores, sample_weight=weights, pos_label=int(seed % 3 > 0))


@pytest.mark.parametrize("average", AVERAGES)
def test_several_classes_agree_with_scikit_learn(pieces, average):
    for seed in range(8):
        truth, scores, weights = tied_case(seed, (25, 4))
        assert_agrees(truth.astype(int), scores, sample_weight=weights, average=average)
        labels = np.resize([["c", "a", "d", "b", "a"], [7, -1, 3, 3, 0]][seed // 4], 25)
        assert_agrees(labels, scores, sample_weight=weights, average=average)


def test_a_long_row_is_exact_on_any_number_of_threads():
    rng = np.random.default_rng(0)
    truth, weights = rng.random(1_100_000) < 0.5, rng.random(1_100_000)
    scores = (rng.normal(size=len(truth)) + truth).round(4)
    assert_agrees(truth, scores, sample_weight=weights)
    options = {"sample_weight": weights}
    assert len({average_precision_score(truth, scores, threads=n, **options) for n in (1, 3)}) == 1


@pytest.mark.parametrize(
    ("truth", "scores", "options"),
    [
        (["no", "yes", "yes"], [3, 2, 1], {"pos_label": "yes"}),
        (np.array(["no", "yes", "yes"], object), [3, 2, 1], {"pos_label": "no"}),
        ([-1, 1, -1], [3, 2, 1], {}),
        ([2, 1, 2], [3, 2, 1], {}),
        ([[0], [1], [1]], [[3], [2], [1]], {"average": None}),
        ([0, 1, 0], [2**60 + 1, 2**60 + 2, 2**60], {}),
        ([0, 1, 1, 0, 1], [5, 4, 3, 2, 1], {"sample_weight": [1, 2, -0.5, -1, 3]}),
        ([[0, 0], [0, 0]], [[1, 2], [3, 4]], {"average": "weighted"}),
    ],
)
def test_odd_input_agrees_with_scikit_learn(truth, scores, options):
    assert_agrees(truth, scores, **options)


def test_any_layout_gives_the_same_result_and_is_left_unchanged():
    rng = np.random.default_rng(0)
    truth, scores = rng.random((50, 3)) < 0.3, rng.random((50, 3))
    expected = average_precision_score(truth, scores)
    unaligned = np.frombuffer(b"x" + scores.tobytes(), offset=1).reshape(50, 3)
    frame, sparse = require("pandas").DataFrame, require("scipy.sparse").csr_matrix
    for other in (unaligned, scores.astype(">f8"), np.asfortranarray(scores), frame(scores)):
        assert average_precision_score(sparse(truth), other) == expected
    truth.flags.writeable = scores.flags.writeable = False
    assert average_precision_score(truth[::-1], scores[::-1].astype(np.longdouble)) == expected


def test_a_class_without_positives_warns_and_counts():
    with pytest.warns(InputWarning, match=r"No positive class found in y_true for columns \[1\]"):
        assert average_precision_score([[1, 0], [0, 0]], [[2, 2], [1, 1]]) == 0.5


def test_the_curve_agrees_with_scikit_learn(pieces):
    for seed in range(40):
        truth, scores, weights = tied_case(seed, (120,))
        curve = precision_recall_curve(truth, scores, sample_weight=weights)
        precision, recall, thresholds = metrics.precision_recall_curve(
            truth, widened(scores), sample_weight=weights
        )
        assert curve.thresholds.tolist() == thresholds[::-1].tolist()
        assert curve.precision == pytest.approx(precision[-2::-1], abs=1e-12)
        assert curve.recall == pytest.approx(recall[-2::-1], abs=1e-12)
        predicted, positive = scores >= curve.thresholds[:, None], truth == 1
        weights = np.ones(120) if weights is None else weights
        assert curve.true_positives == pytest.approx((predicted & positive) @ weights)
        assert curve.false_positives == pytest.approx((predicted & ~positive) @ weights)
        assert curve.false_negatives == pytest.approx((~predicted & positive) @ weights)


@pytest.mark.parametrize("name", ["none", "all-point", "11-point", "101-point"])
def test_without_ties_each_variant_is_that_of_detection(name):
    rng = np.random.default_rng(0)
    truth = rng.permutation(70) < 30  # Recall lands on every tenth.
    scores = rng.normal(truth)
    expected = average_precision(truth, scores, interpolation=name)
    assert average_precision_score(truth, scores, interpolation=name) == pytest.approx(expected)


def test_interpolated_variants_follow_their_definitions(pieces):
    for seed in range(12):
        truth, scores, weights = tied_case(seed, (60, 3))
        areas, samples = [], []
        for column in range(3):
            precision, recall, _ = metrics.precision_recall_curve(
                truth[:, column], widened(scores[:, column]), sample_weight=weights
            )
            precision, recall = precision[-2::-1], recall[-2::-1]
            best = [precision[i:].max() for i in range(len(precision))]
            areas.append(np.diff(recall, prepend=0) @ best)
            samples.append(np.mean([precision[recall >= i].max() for i in np.linspace(0, 1, 101)]))
        for name, expected in (("all-point", areas), ("101-point", samples)):
            options = {"average": None, "sample_weight": weights, "interpolation": name}
            assert average_precision_score(truth, scores, **options) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("truth", "scores", "options", "message"),
    [
        ([0, 1], [0.5, np.nan], {}, r"y_score\[1\] is nan"),
        ([[0, 1], [1, 0]], [[0, 1], [-np.inf, 0]], {}, r"y_score\[1, 0\] is -inf"),
        ([0, 1], [0.5, None], {}, r"y_score\[1\] is nan"),
        ([0, 1], ["a", "b"], {}, "y_score must hold real numbers"),
        ([0.2, 0.7], [0, 1], {}, r"y_true\[0\] is 0.2.*swapped"),
        ([0, np.nan], [0, 1], {}, r"y_true\[1\] is nan"),
        (["a", None], [0, 1], {}, "y_true has missing labels"),
        ([0, 1, 1], [0, 1], {}, "y_true has 3 samples, but y_score has 2"),
        ([0, 1], [[0, 1], [1, 0]], {}, r"y_score\[:, 1\]"),
        ([0, 1, 2], [[0, 1]] * 3, {}, r"shape \(3, 2\), but y_true has 3 labels"),
        ([[0, 1, 0]] * 2, [[0, 1]] * 2, {}, r"shape \(2, 2\), but y_true has shape \(2, 3\)"),
        ([[0, 1], [2, 0]], [[0, 1]] * 2, {}, "must hold 0 and 1"),
        ([[0, 1], [1]], [[0, 1]] * 2, {}, "y_true must be a rectangular array"),
        ([], [], {}, r"has shape \(0,\)"),
        (["a", "b"], [0, 1], {}, r"pos_label=1 is not one of \['a', 'b'\]"),
        ([[0, 1]] * 2, [[0, 1]] * 2, {"pos_label": 0}, "pos_label is fixed to 1"),
        ([0, 1], [0, 1], {"average": "mean"}, "average must be one of"),
        ([0, 1], [0, 1], {"interpolation": "linear"}, "interpolation must be one of"),
        ([0, 1], [0, 1], {"sample_weight": [1]}, "sample_weight has 1"),
        ([0, 1], [0, 1], {"sample_weight": [1, np.nan]}, r"sample_weight\[1\] is nan"),
        ([0, 1], [0, 1], {"sample_weight": [0, 0]}, "every sample_weight is zero"),
    ],
)
def test_bad_input_names_the_place_and_the_cause(truth, scores, options, message):
    with pytest.raises(InputError, match=message):
        average_precision_score(truth, scores, **options)
