PYTHON ?= python3
BIN := .venv/bin
INSTALL := pip install --quiet --constraint constraints.txt
JS := sdks/js
HAS_NPM := $(shell command -v npm)

# Without saved bytecode, every process that a test starts would compile the source again.
unexport PYTHONDONTWRITEBYTECODE
export UV_SYSTEM_CERTS := true

.PHONY: run demo test lint floors benchmarks

run: .venv/.installed
	$(BIN)/assign serve $(ARGS)

demo: .venv/.installed
	$(BIN)/assign demo $(ARGS)

# Tests often wait, so four processes pay even on two cores. Files run in the order of their
# names, which begins with the slowest.
test: .venv/.installed-test $(JS)/dist
	$(BIN)/pytest --numprocesses 4 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/.installed-test $(JS)/dist
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(if $(HAS_NPM),npm run --silent --prefix $(JS) lint,@echo 'Skipped linting $(JS): npm is not installed')

floors: .venv/.installed-test $(JS)/dist
	.ci/floors

# Installs the peers. docs/performance.md has each benchmark's command.
benchmarks: .venv/.installed-benchmarks $(JS)/dist

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m $(INSTALL) --editable .
	@touch $@

# uv installs this many packages much sooner than pip.
.venv/.installed-%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m $(INSTALL) uv
	$(BIN)/uv $(INSTALL) --python $(BIN)/python --editable '.[$*]'
	@touch $@ .venv/.installed

# Without npm, the tests that need Node skip and say so.
$(JS)/node_modules: $(JS)/package-lock.json
	$(if $(HAS_NPM),npm ci --silent --no-audit --no-fund --ignore-scripts --prefix $(JS))

$(JS)/dist: $(JS)/node_modules $(shell find $(JS)/src)
	$(if $(HAS_NPM),npm run --silent --prefix $(JS) build)
