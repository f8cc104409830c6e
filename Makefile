PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
# The fits are small: BLAS threads only get in the way of parallel tests.
ONE_THREAD = OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1

.PHONY: demo test lint docs notebooks

demo: $(VENV)/.with-plot
	$(BIN)/python examples/quickstart.py

test: $(VENV)/.with-dev
	$(ONE_THREAD) $(BIN)/python -m pytest -q -n auto --dist loadgroup

lint: $(VENV)/.with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/.with-dev
	$(BIN)/sphinx-build --quiet --fail-on-warning docs build/docs

notebooks: $(VENV)/.with-examples
	$(BIN)/jupyter lab examples

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
