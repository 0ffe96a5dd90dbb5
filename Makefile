# Needs only Python 3.11+ and make: uv is installed into the environment it fills.
PYTHON ?= python3
BIN := .venv/bin
SYNC := $(BIN)/uv sync --quiet --locked --inexact

.PHONY: install demo test lint benchmark-setup

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

install: $(BIN)/uv
	$(SYNC)

demo: install
	$(BIN)/jaxkg train demo --out=runs/demo --overwrite
	$(BIN)/jaxkg predict runs/demo --top=5

test: $(BIN)/uv
	$(SYNC) --group test
	$(BIN)/pytest -q -n 2 --dist=loadfile --no-loadscope-reorder

lint: $(BIN)/uv
	$(SYNC) --group lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark-setup: $(BIN)/uv
	$(SYNC) --group benchmark
