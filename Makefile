# Each target installs what it needs into .venv, at the versions in constraints.txt.

PYTHON ?= python3
PYTEST_ARGS ?=
BENCH_ARGS ?=
FUZZ_ARGS ?=
SOAK_ARGS ?=

VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
# Type checkers cannot follow the default editable install, which is an import hook.
EDITABLE := --config-settings editable_mode=strict --editable
SOURCES := node protocol messages storage actors adapters devnet sim
SDK := tests/interop/sdk

.PHONY: demo test lint interop fuzz edges soak bench clean compiled FORCE

demo: $(VENV)/with-devnet $(VENV)/linked
	$(BIN)/arknode demo

# With psutil installed, as it is for Dask, `-n auto` would leave out hardware threads.
test: compiled
	$(BIN)/pytest -m "not interop" -n logical --dist worksteal $(PYTEST_ARGS)

lint: $(VENV)/with-dev $(VENV)/linked
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p arknode
	$(BIN)/lint-imports --no-logo

interop: compiled $(SDK)/node_modules/.installed
	$(BIN)/pytest -m interop -n 3 $(PYTEST_ARGS)

fuzz: $(VENV)/with-dev $(VENV)/linked
	$(BIN)/python -m tests.fuzz $(FUZZ_ARGS)

edges: compiled
	$(BIN)/python -m arknode.sim.steering

soak: compiled
	$(BIN)/python -m arknode.sim.soak $(SOAK_ARGS)

bench: $(VENV)/with-bench $(VENV)/linked $(SDK)/node_modules/.installed
	$(BIN)/python -m bench $(BENCH_ARGS)

clean:
	rm -rf $(VENV) build dist *.egg-info $(SDK)/node_modules

# Where PYTHONDONTWRITEBYTECODE is set, every process that a test starts would compile it all again.
compiled: $(VENV)/with-dev $(VENV)/linked
	@$(BIN)/python -m compileall -q build/__editable__.*

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# A strict install is a tree of links, one to a file, so it is redone when this list changes.
$(VENV)/sources: FORCE | $(BIN)/python
	@find $(SOURCES) -type f ! -path '*/__pycache__/*' | sort > $@.new
	@if cmp -s $@.new $@ && test -d build; then rm $@.new; else mv $@.new $@; fi

$(VENV)/linked: $(VENV)/sources pyproject.toml
	$(INSTALL) --no-deps $(EDITABLE) .
	@touch $@

# Installing an extra links the sources too.
$(VENV)/with-%: pyproject.toml constraints.txt | $(VENV)/sources
	$(INSTALL) $(EDITABLE) '.[$*]'
	@touch $@ $(VENV)/linked

$(SDK)/node_modules/.installed: $(SDK)/package.json
	cd $(SDK) && npm install --no-package-lock --ignore-scripts --no-audit --no-fund
	@touch $@
