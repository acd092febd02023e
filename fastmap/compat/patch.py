"""Makes `import pycocotools`, `import lvis` and `import faster_coco_eval` give fastmap's classes.

This module imports nothing heavy: it runs at the start of every process under `fastmap run`, where
a program may yet want to set NumPy's thread count.
"""

import sys
import warnings
from collections.abc import Iterator
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

# The releases whose interfaces are offered, for clients that check their requirements.
VERSIONS = {"pycocotools": "2.0.11", "lvis": "0.5.3", "faster_coco_eval": "1.8.1"}

# The module of fastmap.compat that stands in for each.
_MODULES = {
    "pycocotools.coco": "coco",
    "pycocotools.cocoeval": "cocoeval",
    "pycocotools.mask": "mask",
    "pycocotools._mask": "mask",
    "lvis.lvis": "lvis",
    "lvis.results": "lvis",
    "lvis.eval": "lvis_eval",
    "faster_coco_eval.core.coco": "faster",
    "faster_coco_eval.core.cocoeval": "faster",
    "faster_coco_eval.core.faster_eval_api": "faster",
    "faster_coco_eval.core.mask": "mask",
}
# Each package's names, and the module that each is taken from, or is.
_FASTER_NAMES = {
    **dict.fromkeys(("COCO", "COCOeval_faster"), "faster_coco_eval.core.faster_eval_api"),
    **{name: f"faster_coco_eval.core.{name}" for name in ("coco", "cocoeval", "mask")},
}
_PACKAGES = {
    "pycocotools": {name: f"pycocotools.{name}" for name in ("coco", "cocoeval", "mask")},
    "lvis": {
        "LVIS": "lvis.lvis",
        "LVISResults": "lvis.results",
        "LVISEval": "lvis.eval",
        "LVISVis": "lvis.vis",
    },
    "faster_coco_eval": {**_FASTER_NAMES, "init_as_pycocotools": "faster_coco_eval.core.coco"},
    "faster_coco_eval.core": _FASTER_NAMES,
}


class _Importer:
    """A finder and loader. Other modules of the real packages load as ever, on top of ours."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in _MODULES and name not in _PACKAGES:
            return None
        spec = ModuleSpec(name, self, origin=__file__, is_package=name in _PACKAGES)  # type: ignore[arg-type]
        spec.has_location = True
        if name in _PACKAGES and (real := PathFinder.find_spec(name, path)):
            spec.submodule_search_locations = list(real.submodule_search_locations or ())
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        package = module.__name__
        if package in _MODULES:  # The very module, so that a client's monkey patches reach it.
            sys.modules[package] = import_module(f"fastmap.compat.{_MODULES[package]}")
            return
        homes = _PACKAGES[package]

        def find(name: str) -> Any:
            if name not in homes:
                raise AttributeError(f"fastmap's {package} has no attribute {name!r}")
            home = import_module(homes[name])
            return home if homes[name].endswith(f".{name}") else getattr(home, name)

        names = [name for name, home in homes.items() if home in _MODULES]
        vars(module).update(__getattr__=find, __all__=names)
        if package == "faster_coco_eval":  # The others have no version, and clients rely on that.
            vars(module).update(__version__=VERSIONS[package])

    def find_distributions(self, context: Any = None) -> Iterator[Any]:
        """Answer questions by name, so that a client's check passes and installs nothing."""
        name = str(getattr(context, "name", "")).lower().replace("-", "_")
        if name not in VERSIONS:
            return
        from importlib.metadata import Distribution

        class StandIn(Distribution):
            def read_text(self, filename: str) -> str | None:
                text = f"Metadata-Version: 2.1\nName: {context.name}\nVersion: {VERSIONS[name]}\n"
                return text if filename == "METADATA" else None

            def locate_file(self, path: Any) -> Any:
                return path

        yield StandIn()


_IMPORTER: Any = _Importer()


def _take_modules() -> dict[str, ModuleType]:
    names = [name for name in list(sys.modules) if name.partition(".")[0] in VERSIONS]
    return {name: sys.modules.pop(name) for name in names}


def _holders(taken: dict[str, ModuleType]) -> list[str]:
    """The modules that have bound one of these modules, or one of their classes, to a name."""
    modules = [module for module in taken.values() if isinstance(module, ModuleType)]
    classes = [value for m in modules for value in vars(m).values() if isinstance(value, type)]
    real = {*map(id, modules), *(id(value) for value in classes if value.__module__ in taken)}
    return sorted(
        name
        for name, module in list(sys.modules.items())
        if type(module) is ModuleType and not real.isdisjoint(map(id, list(vars(module).values())))
    )


class Patch:
    """Call `undo()`, or leave its `with` block, to have the real packages back."""

    def __init__(self) -> None:
        self._saved: dict[str, ModuleType] | None = None  # None if there is nothing to undo.
        if _IMPORTER not in sys.meta_path:
            self._saved = _take_modules()
            sys.meta_path.insert(0, _IMPORTER)

    def undo(self) -> None:
        if self._saved is not None:
            sys.meta_path.remove(_IMPORTER)
            _take_modules()
            sys.modules.update(self._saved)
            self._saved = None

    def __enter__(self) -> "Patch":
        return self

    def __exit__(self, *_: object) -> None:
        self.undo()


def patch_pycocotools() -> Patch:
    """From now on, importing pycocotools, lvis or faster_coco_eval gives fastmap's look-alikes.

    The real packages need not be installed. Modules that have imported them already keep them, and
    a RuntimeWarning says so. The returned patch is a context manager, and has `undo()`.
    """
    patch = Patch()
    if taken := patch._saved:
        packages = " and ".join(sorted({name.partition(".")[0] for name in taken}))
        holders = ", ".join(_holders(taken)) or "whatever imported it"
        try:
            warnings.warn(
                f"patch_pycocotools() came too late for {holders}: the real {packages} was "
                "imported before it, and stays in use there. Patch before those imports, or start "
                "the program with `fastmap run`.",
                RuntimeWarning,
                stacklevel=2,
            )
        except RuntimeWarning:  # Warnings are errors, so the caller gets no patch to undo.
            patch.undo()
            raise
    return patch
