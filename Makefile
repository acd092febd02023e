# Every target sets up what it needs under .venvs/. See docs/development.md.

PYTHON ?= python3
VENV ?= .venvs/dev
ARGS ?=
FUZZ_SECONDS ?= 60
OLDEST_PYTHON ?= python3.10
NEWEST_PYTHON ?= python3.13

BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)
PIP := "$(BIN)/python" -m pip install --quiet --disable-pip-version-check
PYTEST := "$(BIN)/python" -m pytest
KERNELS := $(wildcard fastmap/kernels/*.pyx fastmap/kernels/*.pxd fastmap/kernels/*.pxi)
BUILD_REQUIREMENTS := $(shell sed -n 's/^requires = \[\(.*\)\]/\1/p' pyproject.toml | tr -d ,)
OLDEST_NUMPY := $(shell sed -n 's/^dependencies = .*"numpy>=\([0-9.]*\)".*/\1/p' pyproject.toml)

.PHONY: demo test lint bench integrations sanitize fuzz wheels clean
.NOTPARALLEL:

demo: $(VENV)/built
	"$(BIN)/fastmap" demo $(ARGS)

test: $(VENV)/with-test
	$(PYTEST) --ignore tests/integrations $(ARGS)

lint: $(VENV)/with-lint
	"$(BIN)/ruff" check
	"$(BIN)/ruff" format --check
	"$(BIN)/cython-lint" $(KERNELS)
	"$(BIN)/mypy"

bench: $(VENV)/with-bench
	"$(BIN)/python" -m benchmarks $(ARGS)

integrations: $(VENV)/with-integrations
	$(PYTEST) tests/integrations $(ARGS)

sanitize: $(VENV)/with-test
	scripts/sanitize "$(BIN)/python" --ignore tests/integrations $(ARGS)

fuzz: $(VENV)/with-test
	FUZZ_SECONDS=$(FUZZ_SECONDS) $(PYTEST) --ignore tests/integrations -k fuzz $(ARGS)

wheels: $(VENV)/built
	$(PIP) build
	rm -rf dist
	"$(BIN)/python" -m build --sdist
	scripts/test-wheel "$(OLDEST_PYTHON)" dist/*.tar.gz "numpy==$(OLDEST_NUMPY).*"
	scripts/test-wheel "$(NEWEST_PYTHON)" dist/*.tar.gz numpy

clean:
	rm -rf .venvs build dist *.egg-info fastmap/kernels/*.so

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

# The build tools stay in the environment, so that a changed kernel is all that gets recompiled.
$(VENV)/built: pyproject.toml setup.py $(KERNELS) | $(VENV)/pyvenv.cfg
	$(if $(filter pyproject.toml setup.py,$?), \
	    $(PIP) $(BUILD_REQUIREMENTS) && $(PIP) --no-build-isolation --editable ., \
	    "$(BIN)/python" setup.py --quiet build_ext --inplace)
	@touch $@

# fastmap is installed by now, so asking for an extra by name adds packages without a rebuild.
$(VENV)/with-%: pyproject.toml | $(VENV)/built
	$(PIP) "fastmap-eval[$*]"
	@touch $@
