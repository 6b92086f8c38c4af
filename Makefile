PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
READY = $(VENV)/.installed

.PHONY: demo test test-2.19 lint format

demo: $(READY)
	$(BIN)/dssm demo

test: $(READY)
	$(BIN)/pytest

test-2.19: $(READY)
	DSSM_TEST_VERSION=2.19.1 $(BIN)/pytest

lint: $(READY)
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/python plugin/lint.py

format: $(READY)
	$(BIN)/ruff format .
	$(BIN)/python plugin/lint.py --format

$(READY): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[train,aws,dev]'
	touch $@
