PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
JS := sdks/js
HAS_NPM := $(shell command -v npm)

.PHONY: run demo test lint benchmarks

run: .venv/.installed
	$(BIN)/assign serve $(ARGS)

demo: .venv/.installed
	$(BIN)/assign demo $(ARGS)

test: .venv/.installed-test $(JS)/dist
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: .venv/.installed-test $(JS)/dist
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(if $(HAS_NPM),npm run --silent --prefix $(JS) lint,@echo 'Skipped linting $(JS): npm is not installed')

# Installs the peers. docs/performance.md has each benchmark's command.
benchmarks: .venv/.installed-benchmarks $(JS)/dist

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	@touch $@

.venv/.installed-%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[$*]'
	@touch $@ .venv/.installed

# Without npm, the tests that need Node skip and say so.
$(JS)/node_modules: $(JS)/package-lock.json
	$(if $(HAS_NPM),npm ci --silent --no-audit --no-fund --ignore-scripts --prefix $(JS))

$(JS)/dist: $(JS)/node_modules $(shell find $(JS)/src)
	$(if $(HAS_NPM),npm run --silent --prefix $(JS) prepare)
