PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
NODE_TESTS := tests/ofrep/node

.PHONY: run demo test lint benchmarks

run: .venv/.installed
	$(BIN)/assign serve $(ARGS)

demo: .venv/.installed
	$(BIN)/assign demo $(ARGS)

test: .venv/.installed-test $(NODE_TESTS)/node_modules
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: .venv/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Installs the peers. docs/performance.md has each benchmark's command.
benchmarks: .venv/.installed-benchmarks

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	@touch $@

.venv/.installed-%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[$*]'
	@touch $@ .venv/.installed

# Without npm, the tests of the Node provider skip and say so.
$(NODE_TESTS)/node_modules: $(NODE_TESTS)/package-lock.json
	@if command -v npm >/dev/null; then npm ci --silent --no-audit --no-fund --prefix $(NODE_TESTS); fi
