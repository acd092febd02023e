"""Builds each fastmap/kernels/*.pyx into an extension module."""

import os
import shutil
import sys
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
from Cython.Build import cythonize
from setuptools import Extension, setup

KERNELS = Path("fastmap/kernels")
GENERATED = Path("build/cython")
YYJSON = Path("build/yyjson")
SHARED_MODULE = "fastmap.kernels._memoryviews"

# A fused multiply-add rounds once where the reference tools round twice, which changes IoUs.
# Without traps no value changes, and compilers may vectorise comparisons.
GCC_FLAGS = ["-O3", "-ffp-contract=off", "-fno-trapping-math", "-g0"]
EXACT_FLOATS = ["/O2", "/fp:precise"] if sys.platform == "win32" else GCC_FLAGS

DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "initializedcheck": False,
    "cdivision": True,
}


def copy_yyjson() -> None:
    """Copy yyjson out of its build requirement. kernels/yyjson.pxd includes it."""
    YYJSON.mkdir(parents=True, exist_ok=True)
    for name in ("yyjson.c", "yyjson.h"):
        shutil.copy2(str(distribution("yyjson").locate_file(f"yyjson/{name}")), YYJSON)


def kernel(source: Path) -> Extension:
    return Extension(
        f"fastmap.kernels.{source.stem}",
        [source.as_posix()],
        include_dirs=[str(KERNELS), str(YYJSON), np.get_include()],
        extra_compile_args=EXACT_FLOATS,
    )


copy_yyjson()

# One copy of Cython's memoryview code serves all kernels, for a quicker build and import.
shared = Extension(SHARED_MODULE, [(KERNELS / "_memoryviews.c").as_posix()])

setup(
    ext_modules=cythonize(
        [shared, *map(kernel, sorted(KERNELS.glob("*.pyx")))],
        build_dir=str(GENERATED),
        compiler_directives=DIRECTIVES,
        shared_utility_qualified_name=SHARED_MODULE,
    ),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
