PYTHON ?= python3
VENV ?= .venv
EXTRAS ?= dev
BIN = $(VENV)/bin
# The fits are small: BLAS threads only get in the way of parallel tests.
ONE_THREAD = OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
# The lower bounds in pyproject.toml.
OLDEST = numpy==1.26.* scipy==1.11.* scikit-learn==1.6.* joblib==1.4.* narwhals==2.0.* numba==0.60.*
OLDEST += python-dateutil==2.8.2
# The tests' own tables, in releases that work with those.
OLDEST += pyarrow==17.* polars==1.20.*
# Those releases, and scikit-survival's dependencies, have no wheels for the newest Pythons.
OLD_PYTHON ?= python3.11
ON_OLDEST = PYTHON=$(OLD_PYTHON) VENV=.venv-oldest PIN='$(OLDEST)'
ON_PEERS = PYTHON=$(OLD_PYTHON) VENV=.venv-peers EXTRAS=dev,peers PIN='scikit-learn==1.9.1'
PYTEST = $(ONE_THREAD) $(BIN)/python -m pytest -q -n auto --dist loadgroup
# Installing compiles nothing, so Python must keep the bytecode of what it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo install install-pinned test test-slow test-all test-oldest test-peers test-stored lint docs notebooks

demo: $(VENV)/.with-demo
	$(ONE_THREAD) $(BIN)/python examples/quickstart.py

install: $(VENV)/.with-$(EXTRAS)

install-pinned:
	$(MAKE) install $(ON_OLDEST)
	$(MAKE) install $(ON_PEERS)

test: install
	$(PYTEST) -m 'not slow' $(TESTS)

test-slow: install
	$(PYTEST) -m slow $(TESTS)

test-all: test test-slow

# The tests that meet scikit-learn's interface, on the oldest releases that we support.
test-oldest:
	$(MAKE) test $(ON_OLDEST) \
		TESTS="tests/common/test_[cw]*.py tests/common/test_tables.py tests/common/test_sparse.py \
		tests/solvers/test_svm.py tests/model_selection tests/synergy"

# The tests that use scikit-survival or SHAP. Without those, they skip.
test-peers:
	$(MAKE) test $(ON_PEERS) \
		TESTS="tests/project/test_documents.py tests/synergy/test_cox.py tests/synergy/test_survival.py"

# The stored models, on the scikit-learn that wrote them. Under any other, their tests skip.
test-stored:
	REQUIRE_STORED=1 $(MAKE) test $(ON_PEERS) TESTS=tests/legacy

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: install
	$(BIN)/sphinx-build --quiet --fail-on-warning docs build/docs

notebooks: $(VENV)/.with-examples
	$(BIN)/jupyter lab examples

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
		echo "sidelearn needs Python 3.11 or later, and $(PYTHON) is not that." \
		"Name another: make $(MAKECMDGOALS) PYTHON=python3.12" >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/.with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --prefer-binary --editable ".[$*]" $(foreach pin,$(PIN),"$(pin)")
	touch $@
