PYTHON ?= python3
STUDY ?= config.yaml
CORES ?= all
SET ?=
BIN := .venv/bin

.PHONY: all setup test lint benchmarks

all: setup
	$(BIN)/snakemake --cores $(CORES) --config study='$(STUDY)' $(SET)

setup: .venv/installed

.venv/installed: pyproject.toml envs/constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c envs/constraints.txt -e '.[dev]'
	touch $@

test: setup
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmarks: setup
	$(BIN)/python benchmarks
