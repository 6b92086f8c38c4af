PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
BIN_GPU = $(VENV)-gpu/bin
# Each worker starts nodes of its own, and so keeps a core busy.
PYTEST = OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadgroup

.PHONY: demo test test-fast test-2.19 test-containers gpu lint format

demo: $(VENV)/.for-demo
	@$(BIN)/dssm demo

test: $(VENV)/.installed
	$(PYTEST)

# Needs no node and no PyTorch.
test-fast: $(VENV)/.for-fast-tests
	$(BIN)/pytest tests/unit

test-2.19: $(VENV)/.installed
	DSSM_TEST_VERSION=2.19.1 $(PYTEST)

# Needs Docker. Ryuk, testcontainers' cleaner, would listen beyond loopback.
test-containers: export TESTCONTAINERS_RYUK_DISABLED = true
test-containers: $(VENV)/.installed
	DSSM_TEST_CONTAINERS=opensearch $(BIN)/pytest -m modes
	DSSM_TEST_CONTAINERS=elasticsearch $(BIN)/pytest -m modes

# In an environment of its own, because onnxruntime-gpu must replace onnxruntime.
gpu:
	$(PYTHON) -m venv $(VENV)-gpu
	$(BIN_GPU)/pip install --quiet --editable '.[teacher,gpu]'
	$(BIN_GPU)/pip uninstall --quiet --yes onnxruntime
	$(BIN_GPU)/pip install --quiet --force-reinstall --no-deps onnxruntime-gpu
	$(BIN_GPU)/python benchmarks/gpu.py

lint: $(VENV)/.installed
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/python plugin/lint.py

format: $(VENV)/.installed
	$(BIN)/ruff format .
	$(BIN)/python plugin/lint.py --format

# One environment, to which each target adds only the extras that it needs.
$(VENV)/.for-demo: EXTRAS = train
$(VENV)/.for-fast-tests: EXTRAS = test
$(VENV)/.installed: EXTRAS = teacher,serve,aws,examples,dev
$(VENV)/.for-demo $(VENV)/.for-fast-tests $(VENV)/.installed: pyproject.toml
	@echo "Installing dssm-rerank[$(EXTRAS)] into $(VENV)"
	@$(PYTHON) -m venv $(VENV)
	@$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[$(EXTRAS)]'
	@touch $@
