import json
import subprocess
import sys

import pytest

from fastmap.cli import main
from fastmap.cli.rank import DEFAULT_MEASURES
from tests.support import ROOT, shared

EVERYTHING = " ".join(f"-m {name}" for name in ("map_cut", *DEFAULT_MEASURES))


@pytest.fixture
def rank(capsys, monkeypatch):
    monkeypatch.chdir(shared("data/trec-eval"))
    return lambda line: (main(["rank", *line.split()]), *capsys.readouterr())


@pytest.mark.parametrize(
    ("published", "line"),
    [
        ("out.test", "qrels.test results.test"),
        ("out.test", "qrels.test.with-comments results.test"),
        ("out.comment.test", "qrels.comment.test results.comment.test"),
        ("out.test.a", f"{EVERYTHING} qrels.test results.test"),
        ("out.test.aq", f"{EVERYTHING} -q qrels.test results.test"),
        ("out.test.aqc", f"{EVERYTHING} -qc qrels.test results.trunc"),
        ("out.test.aqcM", f"{EVERYTHING} -q -c -M100 qrels.test results.trunc"),
        ("out.test.aql", f"{EVERYTHING} -q -l2 qrels.rel_level results.test"),
    ],
)
def test_the_lines_are_those_that_trec_eval_publishes(rank, published, line):
    lines = shared(f"data/trec-eval/{published}").read_text().splitlines(keepends=True)
    ours = [x for x in lines if x.split()[0] in DEFAULT_MEASURES or x.startswith("map_cut_")]
    assert rank(line) == (0, "".join(ours), "")


def test_measures_and_flags_choose_the_lines(rank):
    _, out, _ = rank("-m map_cut.10,5 -mmap qrels.test results.test")
    assert " ".join(out.split()) == "map all 0.1785 map_cut_5 all 0.0154 map_cut_10 all 0.0259"
    _, out, _ = rank("-qn -m map --skip-missing --float32 qrels.test results.trunc")
    assert " ".join(out.split()) == "map 301 0.0324 map 303 0.2723"
    _, out, _ = rank("-J -c -m num_ret qrels.test results.trunc")
    assert out.split()[-1] == str(77 + 249)  # The published num_rel_ret and num_nonrel_judged_ret.


def test_json_has_every_measure(rank):
    answer = json.loads(rank("--json -q qrels.test results.test")[1])
    assert (answer["version"], answer["run_id"]) == (1, "STANDARD")
    assert answer["map"] == answer["summary"]["map_cut_1000"] == 0.17854506039656948
    assert answer["per_query"]["302"]["map"] == 0.4174542400168801


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("qrels.test results.trunc", "with -c"),
        ("results.test qrels.test", "swapped"),
        ("-m ndcg qrels.test results.test", "unknown measure 'ndcg'"),
        ("-m map_cut.0 qrels.test results.test", "cutoff"),
        ("qrels.test absent", "absent"),
    ],
)
def test_bad_input_exits_with_a_message(rank, line, message):
    status, out, error = rank(line)
    assert (status, out) == (2, "")
    assert message in error


def test_a_piped_run_with_control_characters_stays_text(tmp_path):
    (tmp_path / "qrels").write_bytes(b"q\xc2\x9b\xff 0 a 1\n")
    command = [sys.executable, "-m", "fastmap", "rank", "-q", tmp_path / "qrels", "-"]
    run = b"q\xc2\x9b\xff Q0 a 1 1 \x7ftag\n"
    out = subprocess.run(command, input=run, cwd=ROOT, capture_output=True, check=True).stdout
    assert rb"map q\x9b\udcff 1.0000 runid all \x7ftag" in b" ".join(out.split())
