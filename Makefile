PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Test processes side by side. With 0, the tests run in pytest's own.
WORKERS ?= auto
PYTEST = $(BIN)/python -m pytest -n $(WORKERS) --maxprocesses 6 --durations 10
MARKS ?= not slow
LOWEST := .venv-lowest
LEAN_ON_LIBRARIES := $(addprefix tests/,airflow_dags cli docs formats minhash native runner \
    sketches storage text tools/sql web operations/test_dedupe_tables.py \
    measures/test_embedding_models.py measures/test_splink_models.py \
    pipeline/test_short_histories.py)
# Tests write thousands of small files, which on a disk takes longer than all else that they do.
ifeq ($(shell df -Pk /dev/shm 2>/dev/null | awk 'NR == 2 { print ($$4 > 4000000) }'),1)
export PYTEST_DEBUG_TEMPROOT ?= /dev/shm
endif

# Without the bytecode of its libraries, each process that a test starts takes seconds longer.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: test test-lowest e2e lint docs demo ui bench

# The demo needs only the package and Airflow; everything else needs the development tools too.
# uv installs them in seconds, and pip in minutes. But only pip knows of a mirror in pip.conf.
$(VENV)/.with-%: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable ".[$*]" $(CONSTRAINTS) \
	    || $(BIN)/python -m pip install --quiet --editable ".[$*]" $(CONSTRAINTS)
	touch $@

.PRECIOUS: $(VENV)/.with-%

test: $(VENV)/.with-dev
	$(PYTEST) --ignore tests/e2e -m "$(MARKS)" $(TESTS)

# Again, with each dependency at its lower bound. Two versions of numba would overwrite each
# other's kernels.
test-lowest:
	mkdir -p $(LOWEST)
	$(PYTHON) scripts/lowest_versions.py > $(LOWEST)/constraints.txt
	NUMBA_CACHE_DIR="$(CURDIR)/$(LOWEST)/kernels" \
	    $(MAKE) test MARKS= TESTS="$(LEAN_ON_LIBRARIES)" VENV=$(LOWEST) \
	    CONSTRAINTS="--constraint $(LOWEST)/constraints.txt"

e2e: $(VENV)/.with-dev
	$(PYTEST) --dist loadgroup --no-loadscope-reorder tests/e2e
	$(MAKE) test MARKS=slow WORKERS=auto

lint: $(VENV)/.with-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

docs: $(VENV)/.with-dev
	$(BIN)/python scripts/reference.py

demo: $(VENV)/.with-airflow
	$(BIN)/python -m demo.run $(if $(CRAWLS),--crawls "$(CRAWLS)")

ui: $(VENV)/.with-airflow
	$(BIN)/python -m demo.ui $(if $(CRAWLS),--crawls "$(CRAWLS)")

# In an environment of its own, as each peer is: pyarrow would load the tests' pandas.
bench:
	$(MAKE) VENV=.bench/venv .bench/venv/.with-bench
	.bench/venv/bin/python -m bench.run
	.bench/venv/bin/python -m bench.shapes
	.bench/venv/bin/python -m bench.sizes
	.bench/venv/bin/python -m bench.critical_path
