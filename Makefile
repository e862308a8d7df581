PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint examples

demo: .venv/installed
	$(BIN)/ulmda run lorenz96

test: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Builds the wheel, installs it alone, and runs the manual's examples from an empty folder.
examples: .venv/installed
	$(BIN)/python .ci/examples.py

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -e '.[dev]'
	touch $@
