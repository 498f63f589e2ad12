PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-all lint options benchmarks-setup

demo: .venv/installed
	$(BIN)/ogive fit examples/penguins.csv --target sex --out model.json
	$(BIN)/ogive predict model.json examples/penguins.csv | head -n 6

test: .venv/dev
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal --quick

test-all: .venv/dev
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

options: .venv/installed
	$(BIN)/python tools/write_options.py

benchmarks-setup: .venv/installed
	$(BIN)/pip install --quiet --editable '.[benchmarks]'
	$(BIN)/pip install --quiet --no-deps adelie  # it asks for NumPy 1, and runs on 2

.venv/dev: .venv/installed
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@
