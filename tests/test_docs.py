"""Every example in the README and the docs runs, and every link between pages leads somewhere."""

import gzip
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import fastmap
from fastmap.sample import sample
from tests.support import ROOT, require

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=[page.name for page in PAGES])


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


CORNERS = "<xmin>1</xmin><ymin>1</ymin><xmax>9</xmax><ymax>9</ymax>"
FILES = {
    "VOC2007/Annotations/a.xml": (
        f"<annotation><object><name>cat</name><bndbox>{CORNERS}</bndbox></object></annotation>"
    ),
    "results/comp4_det_test_cat.txt": "a 0.9 1 1 9 9",
    "data.yaml": "val: images/val\nnames: [cat]",
    "images/val/a.jpg": "",
    "labels/val/a.txt": "0 0.5 0.5 0.2 0.2",
    "runs/detect/val/labels/a.txt": "0 0.5 0.5 0.2 0.2 0.9",
    "qrels.txt": "q1 0 a 1",
    "voc.names": "class 1\nclass 2",
    "train.py": "import pycocotools",
    "detector/train.py": "import pycocotools",
}


@pytest.fixture
def sample_folder(tmp_path, monkeypatch):
    """The files that the examples speak of."""
    monkeypatch.chdir(tmp_path)
    truth, results = sample(30, classes=6)
    documents = {"instances": truth, "results": results, "old": results[::2], "new": results}
    files = FILES | {f"{name}.json": json.dumps(value) for name, value in documents.items()}
    stem = truth["images"][0]["file_name"].removesuffix(".jpg")
    files[f"detections/{stem}.txt"] = "0 0.9 10 10 50 50"
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "run.txt.gz").write_bytes(gzip.compress(b"q1 Q0 a 1 0.9 mine"))
    require("PIL.Image").new("RGB", (64, 48)).save("images/val/a.jpg")


@every_page
def test_the_examples_run(page, sample_folder):
    namespace = {"__name__": "__main__"}
    for block in blocks(page, "python"):
        exec(compile(block, page.name, "exec"), namespace)
    environment = os.environ | {"PYTHONPATH": str(Path(fastmap.__file__).parents[1])}
    for line in "".join(blocks(page, "(?:sh|console)")).replace("\\\n", " ").splitlines():
        words = shlex.split(line.removeprefix("$ ").partition(" > ")[0], comments=True)
        if words[:1] == ["fastmap"]:
            done = subprocess.run([sys.executable, "-m", *words], env=environment, timeout=300)
            assert done.returncode == 0, line


@every_page
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
