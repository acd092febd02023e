import json
import pickle
import random
from collections import OrderedDict, namedtuple
from types import MappingProxyType

import numpy as np
import pytest

from fastmap import InputError, InputWarning
from fastmap.ranking import evaluate, runs
from tests.support import require, shared

QRELS = {"q1": {"a": 1, "b": 0, "c": 2, "z": 1}, "q2": {"a": 1}}
RUN = {"q1": {"a": 0.9, "b": 0.8, "x": 0.7, "c": 0.6}, "q2": {"b": 2.0, "a": 1.0}}
PER_QUERY = {"q1": (1 + 2 / 4) / 3, "q2": 1 / 2}
FLAGS = {
    "-c": {"missing_queries": "zero"},
    "-M100": {"depth": 100},
    "-l2": {"relevance_level": 2},
}


def columns(nested):
    rows = [(q, d, value) for q, group in nested.items() for d, value in group.items()]
    return tuple(map(list, zip(*rows, strict=True)))


def random_case(seed):
    """Few distinct scores, and ids that share long prefixes or are prefixes of one another."""
    rng = random.Random(seed)
    stems = ["", "d", "clueweb09-en0000-", "é", "1234567", "12345678"]
    pool = sorted({rng.choice(stems) + str(rng.randrange(300)) for _ in range(400)} | {"1234567"})
    scores = [rng.choice([0.0, -0.0, 1.0, 1 + 1e-9, rng.gauss(0, 9)]) for _ in range(seed % 40 + 1)]
    qrels, run = {}, {}
    for query in map(str, range(rng.randint(1, 6))):
        judged = rng.sample(pool, rng.choice([1, 5, 200]))
        qrels[query] = {d: rng.choice([-1, 0, 0, 1, 2, 3]) for d in judged} | {"unseen": 0}
        run[query] = {d: rng.choice(scores) for d in rng.sample(pool, rng.choice([1, 20, 290]))}
    return qrels, run


def plain(judgments, scores, level, depth, judged_only):
    order = sorted(scores, key=lambda d: (scores[d], d.encode()), reverse=True)[:depth]
    if judged_only:
        order = [d for d in order if judgments.get(d, -1) >= 0]
    relevant = {d for d, value in judgments.items() if value >= level}
    ranks = [rank for rank, d in enumerate(order, 1) if d in relevant]
    total = sum(found / rank for found, rank in enumerate(ranks, 1))
    return [len(order), len(relevant), len(ranks), total / max(1, len(relevant))]


@pytest.mark.parametrize("float32", [False, True])
def test_every_published_case_is_reproduced(float32):
    folder = shared("data/trec-eval")
    for case in json.loads((folder / "expected.json").read_text())["cases"]:
        paths = folder / case["qrels"], folder / case["run"]
        options = {k: v for flag in case["flags"].split() for k, v in FLAGS[flag].items()}
        if case["trec_eval 10.0"].startswith("error"):
            with pytest.raises(InputError, match=r"lacks 1 of the 3 .*'302'.* -c "):
                evaluate(*paths)
            options["missing_queries"] = "skip"
        result = evaluate(*paths, float32=float32, **options)
        assert result.summary["num_q"] == case["queries"]
        assert result.map == pytest.approx(case["map"], abs=1e-12)
        for name, value in case.get("map_cut", {}).items():
            assert result.summary[name] == pytest.approx(value, abs=1e-12)
        for query, value in case["per_query_map"].items():
            assert result.per_query[query] == value


@pytest.mark.parametrize("seed", range(60))
def test_tied_runs_agree_with_pytrec_eval(seed):
    qrels, run = random_case(seed)
    level, judged_only = seed % 3 + 1, seed % 2 == 1
    measures = {"map", "map_cut", "num_ret", "num_rel_ret"}
    evaluator = require("pytrec_eval").RelevanceEvaluator(qrels, measures, level, judged_only)
    result = evaluate(qrels, run, relevance_level=level, judged_only=judged_only, float32=True)
    ours = result.to_dict()["per_query"]
    for query, expected in evaluator.evaluate(run).items():
        assert {name: ours[query][name] for name in expected} == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("seed", range(60))
def test_shuffled_columns_agree_with_a_full_sort(seed, monkeypatch):
    monkeypatch.setattr(runs, "ROWS_PER_TASK", 100)
    qrels, run = random_case(seed)
    rules = seed % 3, [None, 1, 7, 100, 999][seed % 5], seed % 2 == 1
    order = np.random.default_rng(seed).permutation(len(columns(run)[0]))
    shuffled = tuple(np.array(column)[order] for column in columns(run))
    options = dict(zip(("relevance_level", "depth", "judged_only"), rules, strict=True))
    ours = evaluate(qrels, shuffled, cutoffs=(), threads=seed % 4 + 1, **options).to_dict()
    for query, values in ours["per_query"].items():
        assert list(values.values()) == pytest.approx(plain(qrels[query], run[query], *rules))


@pytest.mark.parametrize("threads", [1, 2])
def test_many_interleaved_rows_with_long_ids_agree_with_their_dicts(threads):
    rows = np.arange(210_000)
    queries, scores = rows % 7000, np.sin(rows)
    documents = [f"a-document-with-a-long-id-{row}" for row in rows.tolist()]
    run = {}
    for query, document, score in zip(queries.tolist(), documents, scores.tolist(), strict=True):
        run.setdefault(query, {})[document] = score
    qrels = {query: {documents[query]: 1} for query in range(0, 7000, 2)}
    expected = {str(q): plain(qrels[q], run[q], 1, None, False)[3] for q in qrels}
    for given in (run, (queries, documents, scores)):
        assert evaluate(qrels, given, threads=threads).per_query == expected


def test_a_dict_that_grows_while_it_is_read_is_refused():
    class Score:
        def __float__(self):
            run["q2"].update(dict.fromkeys(range(100), 1.0))
            return 1.0

    run = {"q1": {"a": Score()}, "q2": {"a": 1.0}}
    with pytest.raises(RuntimeError, match="changed size"):
        evaluate(QRELS, run)


@pytest.mark.parametrize("column", [0, 1])
def test_a_column_that_shrinks_while_it_is_read_is_refused(column, monkeypatch):
    class Id(float):
        def is_integer(self):
            run[column].clear()
            return True

    monkeypatch.setattr("fastmap.ranking.inputs.IDS_AT_ONCE", 1)
    run = [1, 1, 1], [1, 2, 3], [0.9, 0.8, 0.7]
    run[column][0] = Id(1)
    with pytest.raises(RuntimeError, match="changed size"):
        evaluate({1: {3: 1}}, run)


def test_queries_come_in_byte_order():
    names = sorted({name for group in random_case(3)[1].values() for name in group} | {""})
    qrels = {name: {"a": 1} for name in random.Random(0).sample(names, len(names))}
    assert evaluate(qrels | {"without judgments": {}}, qrels).queries == names


def test_scores_tie_as_float32_only_on_request():
    qrels, run = {"q": {"a": 1}}, {"q": {"a": 1 + 1e-9, "b": 1.0}}
    assert evaluate(qrels, run).map == 1
    assert evaluate(qrels, run, float32=True).map == 0.5


def test_infinite_scores_have_their_place():
    run = {"q": {"a": -np.inf, "b": -np.inf, "c": np.inf, "d": 0}}
    assert evaluate({"q": {"a": 1}}, run).map == 1 / 4


def test_ids_that_differ_only_by_trailing_zero_bytes_are_distinct():
    run = {"q": {"a" + "\0" * count: 1.0 for count in range(20)}}
    assert evaluate({"q": {"a" + "\0" * 7: 1}}, run).map == 1 / 13


def test_a_missing_query_is_an_error_unless_told_otherwise():
    run = {"q1": RUN["q1"], "unjudged": {"a": 1.0}}
    with pytest.raises(InputError, match=r"\['q2'\].*missing_queries"):
        evaluate(QRELS, run)
    assert evaluate(QRELS, run, missing_queries="zero").per_query == {"q1": 0.5, "q2": 0}
    assert evaluate(QRELS, run, missing_queries="skip").per_query == {"q1": 0.5}
    assert evaluate(QRELS, {**run, "q2": {}}).map == 0.25
    assert evaluate(QRELS, {}, missing_queries="zero").map == 0
    assert evaluate(QRELS, ([], [], []), missing_queries="zero").map == 0


@pytest.mark.parametrize("ids", [("D7", '"D7"'), ("D7", "d7"), ("7", "7.0"), ("007", "7")])
def test_a_zero_from_respelled_ids_comes_with_a_warning(ids):
    with pytest.warns(InputWarning, match="spelled differently"):
        assert evaluate({"q": {ids[0]: 1}}, {"q": {ids[1]: 1}}).map == 0
    assert evaluate({"q": {ids[0]: 1}}, {"q": {"8": 1}}).map == 0


def test_every_form_of_input_gives_the_same_result():
    pandas, pyarrow = require("pandas"), require("pyarrow")
    Row = namedtuple("Row", "query_id doc_id score")

    def forms(nested):
        table = dict(zip(("qid", "docno", "score"), columns(nested), strict=True))
        yield MappingProxyType({q: OrderedDict(group) for q, group in nested.items()})
        yield columns(nested)
        yield tuple(np.array(column)[::-1] for column in columns(nested))
        yield tuple(np.array(c, t) for c, t in zip(columns(nested), "SOO", strict=True))
        yield table
        yield pandas.DataFrame(table).iloc[::-1]
        yield pandas.DataFrame(table).astype({"qid": "category"})
        yield pandas.DataFrame(table).to_records()
        yield pyarrow.table(table)
        yield pyarrow.concat_tables([pyarrow.table(table)[2:], pyarrow.table(table)[:2]])
        yield pyarrow.concat_tables([pyarrow.table(table)] * 2).combine_chunks()[
            len(table["qid"]) :
        ]
        yield map(Row, *columns(nested))

    for qrels, run in zip(forms(QRELS), forms(RUN), strict=True):
        assert evaluate(qrels, run).per_query == PER_QUERY


@pytest.mark.parametrize("dtype", [np.int64, np.int16, np.uint64, ">i4", np.float64, object])
def test_numeric_ids_are_their_decimal_text(dtype):
    run = (np.array([7, 7, 7], dtype), np.array([10, 9, 0], dtype), np.ones(3, np.float32))
    assert evaluate({"7": {"10": 1}}, run).per_query == {"7": 1 / 2}


def test_extreme_integer_ids_are_their_decimal_text():
    ids = [-(2**63), 2**63 - 1, -5]
    qrels = {"1": dict.fromkeys(map(str, ids), 1)}
    assert evaluate(qrels, ([1] * 3, np.array(ids), [1, 2, 3])).map == 1
    assert evaluate(qrels, {1: dict.fromkeys([*ids, -(10**30)], 0) | {-(10**30): -1}}).map == 1


def test_the_result_prints_pickles_and_turns_into_json():
    result = evaluate(QRELS, RUN, cutoffs=[2, 1])
    assert result.map_at == {1: (1 / 3) / 2, 2: (1 / 3 + 1 / 2) / 2}
    assert "map                   \tall\t0.5000" in str(result).splitlines()
    assert json.loads(json.dumps(pickle.loads(pickle.dumps(result)).to_dict())) == result.to_dict()


@pytest.mark.parametrize(
    ("qrels", "run", "message"),
    [
        (RUN, QRELS, "qrels: query 'q1', document 'a': the judgment 0.9 .* swapped"),
        (QRELS, {"q1": {"a": 1, "b": np.nan}}, "run: query 'q1', document 'b': the score is NaN"),
        (QRELS, {"q0": {}, "q1": {"b": "1"}}, "query 'q1', document 'b': the score '1' is not a"),
        (QRELS, {"q1": {None: 1}}, "query 'q1', document None: None is no id"),
        (QRELS, {1.5: {"a": 1}}, "run: 1.5 is no id"),
        (QRELS, {"q1": ["a", "b"]}, "query 'q1' has .* needs a dict of scores"),
        ({"1": {"2": 1}}, {1: {2: 1, "2": 3}}, "duplicate document '2' for query '1'"),
        (QRELS, {"Q1": {"a": 1}}, "no query in common.*'q1'.*'Q1'"),
        ({}, RUN, "qrels has no judgments"),
        (QRELS, (["q1"], ["a", "b"], [1, 2]), "1 queries, 2 documents"),
        (QRELS, (["q1", "q1"], ["a", "b"], [1, np.nan]), "run: row 1: the score is NaN"),
        (QRELS, (["q1", "q1"], ["a", "b"], [1, None]), "run: row 1: the score None"),
        (QRELS, (["q1", "q1"], ["a", np.nan], [1, 2]), "run: row 1: nan is no id"),
        (QRELS, (["q1", "q2", "q1"], ["a"] * 3, [1, 2, 3]), "run: row 2: duplicate.*at row 0"),
        ((["q1"] * 2, ["a"] * 2, [1, 0]), RUN, "qrels: row 1: duplicate document 'a'"),
        ((["q1"] * 2, ["y"] * 2, [1, 0]), RUN, "qrels: row 1: duplicate document 'y'"),
        (QRELS, {"qid": ["q1"], "docno": ["a"], "label": [1]}, "column named score.*swapped"),
        (QRELS, [("q1", "a", 1)], "run must be a path"),
        (QRELS, None, "run must be a path"),
        (QRELS, {"q1": {"a" * 70_000: 1}}, "longer than the limit"),
        (QRELS, {"q1": dict.fromkeys([*range(200), "a" * 70_000], 1)}, "document id of 70,000"),
        ({"q" * 70_000: {"a": 1}}, RUN, "qrels: a query id of 70,000"),
        ({"q0": {}, "q1": {"a": 1, 7: np.inf}}, RUN, "query 'q1', document 7: the judgment inf"),
    ],
)
def test_bad_input_names_the_place_and_the_cause(qrels, run, message):
    with pytest.raises(InputError, match=message):
        evaluate(qrels, run)


@pytest.mark.parametrize(
    "options",
    [
        {"depth": 0},
        {"cutoffs": [1.5]},
        {"relevance_level": -1},
        {"missing_queries": True},
        {"threads": 0},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(InputError, match="must be"):
        evaluate(QRELS, RUN, **options)
