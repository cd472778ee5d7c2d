PYTHON ?= python3
BIN = .venv/bin

.PHONY: demo test lint pins

demo: .venv/product
	$(BIN)/driftwire demo

test: .venv/tools
	$(BIN)/pytest --numprocesses 3 --dist loadfile

lint: .venv/tools
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

# Pin every dependency at its newest allowed version.
pins: .venv/tools
	$(BIN)/uv pip compile pyproject.toml --quiet --universal --python-version 3.11 --extra dev --upgrade \
		--no-header --no-annotate --output-file constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/product: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/tools: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@ .venv/product
