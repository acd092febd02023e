"""`patch_pycocotools` and `fastmap run`, each in a process of its own."""

import os
import subprocess
import sys
import textwrap

import pytest

from tests.support import ROOT, require

IS_OURS = "import pycocotools.coco as c; print(c.COCO.__module__.startswith('fastmap'))"


def python(*arguments, folder=ROOT, path=(ROOT,)):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, path))}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def passes(code):
    done = python("-c", textwrap.dedent(code))
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("installed", [True, False])
def test_every_form_of_import_gives_ours(installed):
    passes(f"""
        import importlib.metadata, importlib.util, sys
        import fastmap
        fastmap.patch_pycocotools()
        assert "numpy" not in sys.modules
        if not {installed}:
            import numpy
            sys.path[:] = [folder for folder in sys.path if "site-packages" not in folder]
        assert importlib.util.find_spec("pycocotools").origin
        assert importlib.metadata.version("faster-coco-eval") == "1.8.1"
        import pycocotools, pycocotools.mask, pycocotools._mask, faster_coco_eval.core.mask
        from pycocotools import mask, cocoeval
        from pycocotools.coco import COCO, maskUtils
        from faster_coco_eval import COCOeval_faster, init_as_pycocotools
        from lvis import LVIS, LVISEval, LVISResults
        assert importlib.util.find_spec("pycocotools") and importlib.util.find_spec("lvis")
        assert not getattr(pycocotools, "__version__", "0") >= "12.0.2"
        assert (COCO, cocoeval.Params, LVISEval) == (fastmap.COCO, fastmap.Params, fastmap.LVISEval)
        assert mask.iou is pycocotools.mask.iou is maskUtils.iou is fastmap.mask.iou
        assert faster_coco_eval.core.mask is mask and issubclass(faster_coco_eval.COCO, COCO)
        assert issubclass(COCOeval_faster, pycocotools.cocoeval.COCOeval)
    """)


def test_the_patch_nests_is_undone_and_says_when_it_is_late():
    require("pycocotools")
    passes("""
        import sys, warnings
        import fastmap
        warnings.simplefilter("error")
        with fastmap.patch_pycocotools():
            fastmap.patch_pycocotools().undo()
            from pycocotools.coco import COCO
            assert COCO is fastmap.COCO
        from pycocotools.coco import COCO
        assert COCO is not fastmap.COCO
        real = sys.modules["pycocotools.coco"]
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            patch = fastmap.patch_pycocotools()
        assert "too late for __main__" in str(caught[0].message), caught[0].message
        import pycocotools.coco
        assert pycocotools.coco.COCO is fastmap.COCO
        patch.undo()
        patch.undo()
        assert sys.modules["pycocotools.coco"] is real
    """)


def test_run_covers_children_and_leaves_the_program_as_it_is(tmp_path):
    (tmp_path / "own").mkdir()
    (tmp_path / "own" / "sitecustomize.py").write_text("MARK = 'kept'")
    (tmp_path / "train.py").write_text(
        textwrap.dedent(f"""
            import multiprocessing, subprocess, sitecustomize, sys
            if __name__ == "__main__":
                print(sys.argv, sitecustomize.MARK, "numpy" in sys.modules, flush=True)
                spawning = multiprocessing.get_context("spawn")
                child = spawning.Process(target=exec, args=[{IS_OURS!r}])
                child.start()
                child.join()
                subprocess.run([sys.executable, "-c", {IS_OURS!r}])
                sys.exit(7)
        """)
    )
    words = ["train.py", "-m", "--help", "--", "x"]
    done = python("-m", "fastmap", "run", *words, folder=tmp_path, path=(ROOT, tmp_path / "own"))
    assert (done.returncode, done.stderr) == (7, "")
    assert done.stdout.splitlines() == [f"{words} kept False", "True", "True"]


def test_run_takes_a_module(tmp_path):
    (tmp_path / "train.py").write_text(f"import sys; print(sys.argv[1:]); {IS_OURS}")
    done = python(
        "-m", "fastmap", "run", "-m", "train", "--version", "-h", "--", "1", folder=tmp_path
    )
    assert done.stdout.splitlines() == ["['--version', '-h', '--', '1']", "True"]


@pytest.mark.parametrize("words", [[], ["-m"], ["absent.py"]])
def test_run_without_a_program_is_a_usage_error(words):
    done = python("-m", "fastmap", "run", *words)
    assert done.returncode == 2
    assert "Traceback" not in done.stderr
