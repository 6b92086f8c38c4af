PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
BIN_GPU = $(VENV)-gpu/bin
READY = $(VENV)/.installed
# Each worker starts nodes of its own, and so keeps a core busy.
PYTEST = OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

.PHONY: demo test test-2.19 test-containers gpu lint format

demo: $(READY)
	$(BIN)/dssm demo

test: $(READY)
	$(PYTEST)

test-2.19: $(READY)
	DSSM_TEST_VERSION=2.19.1 $(PYTEST)

# Needs Docker. Ryuk, testcontainers' cleaner, would listen beyond loopback.
test-containers: export TESTCONTAINERS_RYUK_DISABLED = true
test-containers: $(READY)
	DSSM_TEST_CONTAINERS=opensearch $(BIN)/pytest -m modes
	DSSM_TEST_CONTAINERS=elasticsearch $(BIN)/pytest -m modes

# In an environment of its own, because onnxruntime-gpu must replace onnxruntime.
gpu:
	$(PYTHON) -m venv $(VENV)-gpu
	$(BIN_GPU)/pip install --quiet --editable '.[teacher,gpu]'
	$(BIN_GPU)/pip uninstall --quiet --yes onnxruntime
	$(BIN_GPU)/pip install --quiet --force-reinstall --no-deps onnxruntime-gpu
	$(BIN_GPU)/python benchmarks/gpu.py

lint: $(READY)
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/python plugin/lint.py

format: $(READY)
	$(BIN)/ruff format .
	$(BIN)/python plugin/lint.py --format

$(READY): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[teacher,serve,aws,dev]'
	touch $@
