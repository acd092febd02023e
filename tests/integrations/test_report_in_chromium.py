"""Opens reports from local files in headless Chromium, uses them, and reads back what it saw."""

import html
import json
import re
import shutil
import subprocess

import pytest

import fastmap
from fastmap import analysis
from fastmap.sample import sample
from tests.analysis_cases import ODD_NAMES, oddly_named
from tests.support import missing

OFFLINE = (
    "--headless",
    "--no-sandbox",  # CI runs as root.
    "--disable-gpu",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
)
PROBE = """<script>
addEventListener("load", () => {
  const all = selector => [...document.querySelectorAll(selector)];
  const column = n => all("#classes tbody tr").filter(row => row.offsetHeight)
    .map(row => row.cells[n].textContent);
  const sorted = n => (all("#classes th button")[n].click(), column(n));
  const seen = {
    title: document.title,
    pictures: all("img").map(image => image.naturalWidth > 0),
    fetched: performance.getEntriesByType("resource").length,
    overflow: document.documentElement.scrollWidth > innerWidth,
    wrapped: all(".card").some(card => card.offsetHeight > 75),
    warnings: all("#warnings li").map(item => item.textContent),
    worstImage: all("#images td")[0].textContent,
    atFirst: column(2), falling: sorted(2), objects: sorted(1), names: sorted(0),
  };
  const filter = document.getElementById("filter");
  filter.value = "CLASS 7";
  filter.dispatchEvent(new Event("input"));
  seen.filtered = column(0);
  document.body.innerHTML = "<pre></pre>";
  all("pre")[0].textContent = JSON.stringify(seen);
});
</script>"""


def seen_in_chromium(result, folder, width=1280):
    browser = shutil.which("chromium") or missing("chromium")
    page = folder / "report.html"
    page.write_text(analysis.report_html(result) + PROBE, "utf-8")
    options = f"--user-data-dir={folder / 'profile'}", f"--window-size={width},900", "--dump-dom"
    command = [browser, *OFFLINE, *options, page.as_uri()]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True)
    return json.loads(html.unescape(re.search("<pre>(.*)</pre>", done.stdout)[1]))


@pytest.mark.parametrize(("classes", "width"), [(1, 1280), (80, 500), (1203, 1280)])
def test_the_page_draws_sorts_and_filters_offline(classes, width, tmp_path):
    result = fastmap.evaluate(*sample(100, classes=classes), max_detections=[1, 5, 10, 100])
    seen = seen_in_chromium(result, tmp_path, width)
    assert seen["pictures"] == [True] * (5 + (classes > 1))
    assert not seen["fetched"] and not seen["overflow"] and not seen["wrapped"]

    aps = sorted(f"{row['AP']:.3f}" for row in result.per_class.values() if row["AP"] >= 0)
    undefined = ["\N{EN DASH}"] * (classes - len(aps))
    assert (seen["atFirst"], seen["falling"]) == (aps + undefined, aps[::-1] + undefined)
    assert list(map(int, seen["objects"])) == sorted(result.curves.object_counts[0])
    assert seen["names"] == result.class_names
    assert seen["filtered"] == [name for name in result.class_names if "class 7" in name]


def test_names_and_warnings_are_shown_as_text(tmp_path):
    truth, results = oddly_named()
    truth["annotations"][0]["image_id"] = 10**9
    with pytest.warns(fastmap.InputWarning):
        result = fastmap.evaluate(truth, results)
    seen = seen_in_chromium(result, tmp_path)
    assert seen["title"] == "Detection report" and seen["pictures"] == [True] * 6
    assert set(seen["names"]) == {name.replace("\x1b", "\\x1b") for name in ODD_NAMES}
    assert seen["worstImage"].startswith(truth["images"][0]["file_name"])
    assert seen["warnings"] == list(result.warnings)
