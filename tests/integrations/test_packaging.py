"""What a user installs has to work with no checkout in sight."""

import shutil
import subprocess
import sys
import tarfile
import zipfile

import pytest

from tests.support import ROOT, missing


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def source(tmp_path):
    """A copy of the working tree, less whatever git ignores."""
    if not (ROOT / ".git").exists():
        missing("a git checkout")
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listed.split("\0"):
        if (ROOT / name).is_file():
            (tmp_path / "source" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, tmp_path / "source" / name)
    return tmp_path / "source"


@pytest.fixture
def scripts(tmp_path, monkeypatch):
    """The bin folder of an empty virtual environment."""
    monkeypatch.delenv("PYTHONPATH", raising=False)
    run(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    return tmp_path / "venv" / "bin"


def test_a_wheel_built_from_the_sdist_runs_the_demo(source, scripts, tmp_path):
    run(scripts / "pip", "install", "build", cwd=tmp_path)
    # `build` makes the sdist first, and the wheel from that.
    run(scripts / "python", "-m", "build", "--outdir", "dist", source, cwd=tmp_path)
    (sdist,), (wheel,) = tmp_path.glob("dist/*.tar.gz"), tmp_path.glob("dist/*.whl")
    with tarfile.open(sdist) as archive:
        assert not [name for name in archive.getnames() if name.endswith((".c", ".h", ".so"))]
    with zipfile.ZipFile(wheel) as archive:
        packed = set(archive.namelist())
    wanted = {
        path.relative_to(source).as_posix()
        for path in source.glob("fastmap/**/*")
        if path.is_file() and path.suffix not in (".pyx", ".pxd", ".pxi", ".pyc")
    }
    assert wanted <= packed

    shutil.rmtree(source)
    run(scripts / "pip", "install", wheel, cwd=tmp_path)
    assert "AP50" in run(scripts / "fastmap", "demo", cwd=tmp_path)


def test_an_install_from_a_git_url_runs_the_demo(source, scripts, tmp_path):
    git = "git", "-c", "user.name=test", "-c", "user.email=test@example.org"
    for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "Source"]):
        run(*git, *words, cwd=source)
    run(scripts / "pip", "install", f"git+{source.as_uri()}", cwd=tmp_path)
    shutil.rmtree(source)
    assert "AP50" in run(scripts / "fastmap", "demo", cwd=tmp_path)


def test_an_unbuilt_source_tree_says_how_to_build_it(source):
    command = [sys.executable, "-c", "from fastmap import evaluate"]
    done = subprocess.run(command, cwd=source, capture_output=True, text=True)
    assert "not built" in done.stderr and "pip install" in done.stderr
