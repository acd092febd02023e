import json

import numpy as np
import pytest

import fastmap
from fastmap import analysis
from fastmap.analysis.intervals import image_weights
from fastmap.analysis.resampling import Resampler
from fastmap.cli import main
from fastmap.sample import sample
from tests.analysis_cases import CASES, case, evaluated, from_the_metric

pytestmark = pytest.mark.filterwarnings("ignore::fastmap.InputWarning")


def resampled(truth, results, weights):
    """The data set with each image written out as often as its weight says."""
    images = sorted(truth["images"], key=lambda image: image["id"])
    drawn = [image for image, weight in zip(images, weights, strict=True) for _ in range(weight)]

    def copies(records):
        return [
            record | {"image_id": new_id}
            for new_id, image in enumerate(drawn)
            for record in records
            if record["image_id"] == image["id"]
        ]

    annotations = [a | {"id": i + 1} for i, a in enumerate(copies(truth["annotations"]))]
    images = [image | {"id": new_id} for new_id, image in enumerate(drawn)]
    return truth | {"images": images, "annotations": annotations}, copies(results)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-13)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", CASES)
def test_a_resample_equals_evaluating_the_resampled_data_set(name, seed):
    truth, results, options = case(name, seed)
    result = fastmap.evaluate(truth, results, **options)
    weights = np.random.default_rng(seed).integers(0, 4, (3, 6)).astype(np.int32)
    weights[0] = 1
    means, by_class = Resampler(result, result.figures).evaluate(weights)
    assert_close(means[0], list(result.summary.values()))
    for row in (1, 2):
        plain = fastmap.evaluate(*resampled(truth, results, weights[row]), **options)
        assert_close(means[row], list(plain.summary.values()))
        assert_close(by_class[row], [next(iter(c.values())) for c in plain.per_class.values()])


@pytest.mark.parametrize("name", ["coco", "voc", "lvis-fixed"])
def test_the_samples_are_those_of_the_seeded_resamples(name):
    truth, results, options = case(name, 4)
    samples = analysis.bootstrap(fastmap.evaluate(truth, results, **options), 5, seed=9).samples
    for number in range(5):
        weights = image_weights(6, 9, number)
        assert weights.sum() == 6
        plain = fastmap.evaluate(*resampled(truth, results, weights), **options)
        assert_close([values[number] for values in samples.values()], list(plain.summary.values()))


@pytest.fixture(scope="module")
def pair():
    truth, results = sample(60, 1, classes=6, detections_per_image=30)
    weakest = truth["categories"][2]["id"]
    worse = [r for i, r in enumerate(results) if r["category_id"] != weakest or i % 4 == 0]
    return truth, worse, results


def test_the_interval_is_the_percentile_spread_around_the_value(pair):
    result = fastmap.evaluate(pair[0], pair[2])
    outcome = analysis.bootstrap(result, 150, confidence=0.8)
    for name, estimate in outcome.summary.items():
        low, middle, high = np.nanquantile(outcome.samples[name], [0.1, 0.5, 0.9])
        value = result.summary[name]
        assert_close(estimate, (value, value + low - middle, value + high - middle))
    assert outcome.map.low < result.map < outcome.map.high
    assert all(low < value < high for value, low, high in outcome.per_class.values())
    assert json.loads(json.dumps(outcome.to_dict()))["map"]["value"] == result.map
    assert "80% intervals from 150 resamples" in str(outcome)


def test_the_seed_alone_settles_the_samples(pair):
    def samples(threads, resamples, seed=0, **options):
        result = fastmap.evaluate(pair[0], pair[2], threads=threads)
        return analysis.bootstrap(result, resamples, seed=seed, **options).samples["AP"].tolist()

    assert samples(1, 400)[:20] == samples(3, 400)[:20] == samples(2, 20, figures=["AR1"])
    assert samples(1, 20, seed=1) != samples(1, 20)


def test_a_comparison_pairs_its_resamples(pair):
    truth, worse, better = pair
    a, b = fastmap.evaluate(truth, worse), fastmap.evaluate(truth, better)
    comparison = fastmap.compare(a, b, 200, seed=3)
    alone = [analysis.bootstrap(result, 200, seed=3).samples["AP"] for result in (a, b)]
    assert np.array_equal(comparison.samples["AP"], alone[1] - alone[0])
    assert comparison.difference == b.map - a.map
    assert comparison.significant and comparison.interval[0] > 0
    assert list(comparison.moved_most()) == [truth["categories"][2]["name"]]
    assert "B is better than A" in str(comparison)
    assert "B is worse than A" in str(fastmap.compare(b, a, 200))
    same = fastmap.compare(a, a, 20)
    assert same.interval == (0, 0) and not same.significant and not same.moved_most()


def test_a_change_in_one_image_is_never_significant():
    truth, results = sample(60, classes=3, detections_per_image=20)
    a = fastmap.evaluate(truth, results)
    for image in truth["images"][:10]:
        b = fastmap.evaluate(truth, [each for each in results if each["image_id"] != image["id"]])
        for comparison in (fastmap.compare(*order, 100, figures=[]) for order in ((a, b), (b, a))):
            for change in comparison.map, *comparison.per_class.values():
                assert not change.significant and change.low <= change.difference <= change.high


def test_classes_too_rare_to_judge_come_last_among_those_that_moved():
    truth, results = sample(50, 2, classes=30, detections_per_image=20)
    a, b = (fastmap.evaluate(truth, own) for own in (results[::2], results))
    order = [
        (np.isnan(c.low), -abs(c.difference))
        for c in fastmap.compare(a, b, 40).moved_most(30).values()
    ]
    assert order == sorted(order) and not order[0][0] and order[-1][0]


def test_results_that_cannot_be_paired_are_refused(pair):
    truth, _, results = pair
    a, ids = fastmap.evaluate(truth, results), [image["id"] for image in truth["images"]]
    fewer = truth | {"annotations": truth["annotations"][1:]}
    for other, cause in (
        (fastmap.evaluate(truth, results, iou_thresholds=0.5), "different rules: iou_thresholds"),
        (fastmap.evaluate(truth, results, image_ids=ids[1:]), "different images"),
        (fastmap.evaluate(fewer, results), "different objects"),
        ("results.json", "b must be what fastmap.evaluate"),
    ):
        with pytest.raises(fastmap.InputError, match=cause):
            fastmap.compare(a, other)
    halves = analysis.subsets(a, {"first": ids[:30], "second": ids[30:]})
    with pytest.raises(fastmap.InputError, match="different images"):
        fastmap.compare(*halves.values())


@pytest.mark.parametrize(
    "options",
    [
        {"resamples": 0},
        {"resamples": 2.5},
        {"resamples": 10**12},
        {"seed": -1},
        {"confidence": 95},
        {"figures": ["AP60"]},
    ],
)
def test_bad_settings_are_refused(options):
    with pytest.raises(fastmap.InputError, match=next(iter(options))):
        analysis.bootstrap(evaluated("coco", 1)[2], **options)


def test_the_metrics_result_is_resampled_alike(pair):
    result, bare = fastmap.evaluate(*pair[:2]), from_the_metric(*pair[:2])
    assert analysis.bootstrap(bare, 20).to_dict() == analysis.bootstrap(result, 20).to_dict()
    assert fastmap.compare(result, bare, 20).interval == (0, 0)


def test_a_class_that_only_one_detector_names_shifts_no_other(pair):
    truth, worse, better = pair
    stray = better[0] | {"category_id": 0}
    plain = fastmap.compare(from_the_metric(truth, worse), from_the_metric(truth, better), 20)
    shifted = fastmap.compare(
        from_the_metric(truth, worse), from_the_metric(truth, [*better, stray]), 20
    )
    assert shifted.to_dict() == plain.to_dict()


@pytest.mark.parametrize(("images", "significant"), [(1, False), (5, False), (6, True)])
def test_a_few_images_prove_nothing(images, significant):
    objects = [{"image_id": i, "category_id": 1, "bbox": [0, 0, 9, 9]} for i in range(images)]
    truth = {
        "images": [{"id": i} for i in range(9)],
        "categories": [{"id": 1, "name": "cat"}],
        "annotations": objects,
    }
    perfect = fastmap.evaluate(truth, [record | {"score": 1} for record in objects])
    comparison = fastmap.compare(fastmap.evaluate(truth, []), perfect, 50)
    assert comparison.significant == comparison.per_class["cat"].significant == significant
    assert ("Too few images" in str(comparison)) != significant
    assert np.isnan(analysis.bootstrap(perfect, 50).map.low) != significant
    assert np.isnan(analysis.bootstrap(perfect, 19).map.low)


def test_the_command_compares_two_files(pair, tmp_path, capsys):
    paths = [tmp_path / name for name in ("gt.json", "a.json", "b.json")]
    truth = pair[0] | {
        "categories": [c | {"name": f"\x1b[2J{c['id']}"} for c in pair[0]["categories"]]
    }
    for path, content in zip(paths, (truth, *pair[1:]), strict=True):
        path.write_text(json.dumps(content))
    command = ["compare", *map(str, paths), "--protocol", "voc", "--resamples", "50", "--seed", "4"]
    assert main([*command, "--json"]) == 0
    a, b = (fastmap.evaluate(paths[0], path, "voc") for path in paths[1:])
    assert json.loads(capsys.readouterr().out) == fastmap.compare(a, b, 50, seed=4).to_dict()
    assert main([*command, "--per-class"]) == 0
    printed = capsys.readouterr().out
    assert "moved most" in printed and "\\x1b[2J" in printed and "\x1b" not in printed
    assert main([*command, "--confidence", "95"]) == 2
    assert "confidence must lie between 0 and 1" in capsys.readouterr().err
