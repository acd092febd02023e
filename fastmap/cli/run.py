"""`fastmap run`: an unmodified program, with fastmap in place of pycocotools."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

_STARTUP = Path(__file__).resolve().parents[1] / "compat" / "startup"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "fastmap run (SCRIPT | -m MODULE) [ARGS ...]"
    parser.add_argument("-m", dest="module", nargs=argparse.REMAINDER, help="run a module")
    parser.add_argument(
        "words", nargs=argparse.REMAINDER, metavar="SCRIPT", help="a script and its arguments"
    )
    parser.set_defaults(refuse=parser.error)


def run(options: argparse.Namespace) -> int:
    if not options.module and not options.words:
        options.refuse("give a script, or -m and a module")
    module = [] if options.module is None else ["-m", *options.module]
    command = [sys.executable, *module, *options.words]
    folders = filter(None, (str(_STARTUP), os.environ.get("PYTHONPATH")))
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(folders)}
    if os.name == "posix":  # The program takes this process over, and so gets its signals.
        os.execve(sys.executable, command, environment)
    return subprocess.call(command, env=environment)
