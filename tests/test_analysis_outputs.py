import base64
import csv
import io
import json
import math
import re
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

import fastmap
from fastmap import analysis
from fastmap.analysis import report
from fastmap.cli import main
from fastmap.sample import sample
from tests.analysis_cases import CASES, ODD_NAMES, evaluated, from_the_metric, oddly_named
from tests.support import ROOT, require

pytestmark = pytest.mark.filterwarnings("ignore::fastmap.InputWarning")


@pytest.fixture
def ax():
    return require("matplotlib.figure").Figure().subplots()


@pytest.fixture(scope="module")
def result():
    return fastmap.evaluate(*sample(40, 3, classes=20))


@pytest.fixture
def quick_pictures(monkeypatch, ax):
    """Plots are drawn but not laid out or rendered, which is most of a report's time."""
    monkeypatch.setattr(report, "_picture", lambda plot, *_: repr(plot(ax=ax)))


@pytest.fixture
def files(tmp_path):
    paths = tmp_path / "gt.json", tmp_path / "dt.json"
    for path, content in zip(paths, oddly_named(), strict=True):
        path.write_text(json.dumps(content))
    return list(map(str, paths))


def test_the_raw_curve_lies_under_its_envelope(result, ax):
    name = result.class_names[3]
    assert analysis.plot_precision_recall(result, name, 0.75, ax=ax) is ax
    (upper, raw), curve = ax.lines, analysis.score_curve(result, name, 0.75)
    assert np.array_equal(raw.get_xydata().T, [curve.recall, curve.precision])
    assert upper.get_ydata()[1:].tolist() == [
        max(curve.precision[i:]) for i in range(len(curve.tp))
    ]


def test_a_long_f1_curve_is_thinned_but_keeps_its_ends_and_its_peak(result, ax):
    line, *_, peak = analysis.plot_f1(result, ax=ax).lines
    curve, best = analysis.score_curve(result), analysis.best_f1(result).overall
    assert len(line.get_xdata()) < 1502 < len(curve.scores)
    assert line.get_xdata()[[0, -1]].tolist() == curve.scores[[0, -1]].tolist()
    assert peak.get_xydata().tolist() == [[best.score_threshold, best.f1]]


def test_each_class_has_a_bar_of_its_ap(result, ax):
    analysis.plot_class_ap(result, ax=ax)
    bars = zip(ax.get_xticklabels(), ax.patches, strict=True)
    aps = {name: row["AP"] for name, row in result.per_class.items() if not math.isnan(row["AP"])}
    assert {label.get_text(): bar.get_height() for label, bar in bars} == aps


def test_ap_against_iou_averages_to_the_map(result, ax):
    aps = analysis.plot_ap_by_iou(result, ax=ax).lines[0].get_ydata()
    assert [aps.mean(), aps[0], aps[5]] == pytest.approx([result.map, result.map50, result.map75])


def test_a_condensed_confusion_matrix_loses_no_count(result, ax):
    confusion = analysis.confusion_matrix(result)
    analysis.plot_confusion(confusion, 4, ax=ax)
    labels = [label.get_text() for label in ax.get_yticklabels()]
    assert labels[:2] == list(confusion.most_confused()[0][:2])
    assert labels[4:] == ["16 others", "background"]
    assert sum(int(text.get_text().replace(",", "")) for text in ax.texts) == confusion.matrix.sum()


def test_each_error_has_a_bar_on_a_new_figure(result):
    require("matplotlib").use("Agg")
    errors = analysis.error_breakdown(result)
    ax = analysis.plot_errors(errors)
    assert [bar.get_width() for bar in ax.patches] == list(errors.lost.values())
    require("matplotlib.pyplot").close(ax.figure)


def test_names_stay_text_in_the_page_and_its_plots():
    require("jinja2")
    page = analysis.report_html(fastmap.evaluate(*oddly_named()), title="<b>run</b>")
    assert page.count("<script") == 1 and "<b>run" not in page and "<img src=x" not in page
    assert (
        "&lt;img src=x" in page
        and "\x1b" not in page
        and "http" not in page.replace("http-equiv", "")
    )
    pictures = [base64.b64decode(code) for code in re.findall(r'base64,([^"]+)', page)]
    texts = {text for svg in pictures for text in ElementTree.fromstring(svg).itertext()}
    assert len(pictures) == 6 and {"$\\oops{$", "</script>", "猫", "\\x1b[2J"} <= texts


@pytest.mark.usefixtures("quick_pictures")
@pytest.mark.parametrize("name", CASES)
def test_every_protocol_gives_a_report(name):
    result = evaluated(name, 3)[2]
    page = analysis.report_html(result)
    assert f"<b>{result.map:.3f}</b>" in page and 'id="errors"' in page


@pytest.mark.usefixtures("quick_pictures")
@pytest.mark.parametrize("empty", ["detections", "annotations", "images", "categories"])
def test_empty_inputs_can_be_analysed(empty, tmp_path):
    truth, results = sample(3, classes=2)
    truth |= {key: [] for key in truth.keys() & {empty, "annotations" * (empty != "detections")}}
    result = fastmap.evaluate(truth, results if empty == "annotations" else [])
    assert "no detection finds an object" in analysis.report_html(result)
    np.testing.assert_equal(analysis.bootstrap(result, 3).map, [result.map, math.nan, math.nan])
    assert ("Too few" if empty == "detections" else "undefined") in str(
        fastmap.compare(result, result, 3)
    )
    analysis.write_csv(result, tmp_path / "figures.csv")
    assert "overall" in (tmp_path / "figures.csv").read_text()


@pytest.mark.usefixtures("quick_pictures")
def test_the_report_says_what_a_metric_cannot_give():
    page = analysis.report_html(from_the_metric(*sample(5)))
    assert 'id="no-shapes"' in page and 'id="errors"' not in page and 'id="images"' in page


@pytest.mark.usefixtures("quick_pictures")
def test_the_reported_threshold_keeps_the_detections_of_the_best_one(result):
    text = re.search(r"scores from <b>(.*?)</b>", analysis.report_html(result))[1]
    best, shown = (
        analysis.best_f1(result).overall,
        analysis.at_threshold(result, float(text)).overall,
    )
    assert len(text) < 9 and (shown.tp, shown.fp) == (best.tp, best.fp)


def test_the_flat_dict_has_only_defined_floats():
    truth, results = sample(3, classes=30)
    result = fastmap.evaluate(truth, results)
    flat = analysis.flat_dict(result, "val/")
    drawn = {annotation["category_id"] for annotation in truth["annotations"]}
    names = [c["name"] for c in truth["categories"] if c["id"] in drawn]
    assert [key for key in flat if key.startswith("val/AP/")] == [
        f"val/AP/{name}" for name in names
    ]
    assert flat["val/AP50"] == result.map50 and all(value >= 0 for value in flat.values())
    assert analysis.flat_dict(result, per_class=False).keys() <= result.summary.keys()


def read_csv(path):
    return list(csv.DictReader(io.StringIO(path.read_text("utf-8"))))


def test_the_command_writes_both_files(files, tmp_path, capsys, quick_pictures):
    table, page = tmp_path / "figures.csv", tmp_path / "report.html"
    table.write_text("an earlier run")
    assert main(["eval", *files, "--json", "--csv", str(table), "--report", str(page)]) == 0
    printed, (overall, *rows) = json.loads(capsys.readouterr().out), read_csv(table)
    text = page.read_text("utf-8")
    assert "dt.json against gt.json" in text and str(tmp_path) not in text
    assert float(overall["AP"]) == printed["map"]
    assert [float(row["AP"]) for row in rows] == [
        row["AP"] for row in printed["per_class"].values()
    ]
    escaped = {"=1+1": "'=1+1", " @SUM(A1)": "' @SUM(A1)", "\x1b[2J": "\\x1b[2J"}
    assert [row["class"] for row in rows] == [escaped.get(name, name) for name in ODD_NAMES]


def test_columns_are_written_with_their_numbers_intact(tmp_path):
    columns = analysis.detection_matches(evaluated("coco", 3)[2])
    analysis.write_csv(columns, tmp_path / "matches.csv")
    rows = read_csv(tmp_path / "matches.csv")
    assert [float(row["score"]) for row in rows] == columns["score"].tolist()
    assert [int(row["object_row"]) for row in rows] == columns["object_row"].tolist()


@pytest.mark.parametrize("option", ["--csv", "--report"])
def test_no_input_is_written_over(option, files, tmp_path, capsys):
    link, notes = tmp_path / f"link.{option[2:].replace('report', 'html')}", tmp_path / "notes.txt"
    link.symlink_to(files[0])
    notes.write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for target, cause in (files[1], "is an input"), (link, "is an input"), (notes, "replaces only"):
        assert main(["eval", *files, option, str(target)]) == 2
        assert cause in capsys.readouterr().err
    with pytest.raises(fastmap.InputError, match="is an input"):
        analysis.write_csv(fastmap.evaluate(*files), link)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_table_in_an_input_folder_is_not_written_over(files, tmp_path, capsys):
    (tmp_path / "boxes.csv").write_text("mine")
    assert main(["eval", str(tmp_path), files[1], "--csv", str(tmp_path / "boxes.csv")]) == 2
    assert "lies in an input folder" in capsys.readouterr().err


def test_a_failure_to_write_loses_neither_the_figures_nor_the_old_report(
    files, tmp_path, capsys, monkeypatch
):
    assert main(["eval", *files, "--csv", str(tmp_path / "missing" / "figures.csv")]) == 2
    printed = capsys.readouterr()
    assert "AP50" in printed.out and "figures.csv" in printed.err
    monkeypatch.setitem(sys.modules, "jinja2", None)
    (page := tmp_path / "report.html").write_text("an earlier run")
    assert main(["eval", *files, "--report", str(page)]) == 2
    printed = capsys.readouterr()
    assert "AP50" in printed.out and "the plot extra" in printed.err
    assert page.read_text() == "an earlier run"


def test_only_what_is_used_is_imported(files):
    script = (
        "import sys, fastmap.cli; fastmap.cli.main(['eval', *sys.argv[1:]]);"
        "assert 'fastmap.analysis' not in sys.modules; fastmap.compare;"
        "assert not {'matplotlib', 'jinja2'} & sys.modules.keys()"
    )
    subprocess.run(
        [sys.executable, "-c", script, *files], cwd=ROOT, check=True, capture_output=True
    )


def test_the_largest_scores_can_be_drawn():
    truth, results = oddly_named()
    for record, sign in zip(results, (1, -1), strict=False):
        record["score"] = sign * sys.float_info.max
    assert "Choosing a score threshold" in analysis.report_html(fastmap.evaluate(truth, results))


def test_names_that_the_terminal_cannot_encode_are_escaped(tmp_path, monkeypatch):
    truth, results = oddly_named()
    truth["categories"][0]["name"] = "猫"
    paths = [tmp_path / "gt.json", tmp_path / "dt.json"]
    for path, content in zip(paths, (truth, results), strict=True):
        path.write_text(json.dumps(content))
    monkeypatch.setattr("sys.stdout", io.TextIOWrapper(printed := io.BytesIO(), "cp1252"))
    assert main(["eval", *map(str, paths), "--per-class"]) == 0
    assert rb"\u732b" in printed.getvalue()
