PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet
# Put before the tests that start Ray or W&B. .ci/run sets it to a network namespace that has only loopback.
ISOLATE ?=
MARKS ?= not heavy and not slow

# A virtual environment keeps the Python that made it, so it would silently ignore another.
ifeq ($(origin PYTHON)$(wildcard $(BIN)/python),command line$(BIN)/python)
ifneq ($(shell $(PYTHON) --version),$(shell $(BIN)/python --version))
$(error $(VENV) was made by another Python than $(PYTHON). Remove it, or name another folder with VENV=)
endif
endif

.PHONY: demo test test-all lint docs reference bench

demo: $(VENV)/.video
	$(BIN)/rlframe train hopper --dir runs/demo --iterations 225

# The tests start hundreds of processes, and NumPy's idle threads would take a fifth of the time of each start.
test: $(VENV)/.test
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2 -m "$(MARKS)"

test-all: MARKS = not heavy
test-all: test $(VENV)/.test-all $(VENV)/.metaworld
	$(ISOLATE) $(BIN)/pytest -m heavy

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/.docs
	rm -rf build/docs build/doctrees
	$(BIN)/python -m sphinx --quiet --fail-on-warning --conf-dir docs/sphinx --doctree-dir build/doctrees docs build/docs
	@echo "Open build/docs/index.html"

reference: $(VENV)/.docs
	$(BIN)/python docs/sphinx/listing.py

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# Meta-World pins mujoco==3.3.0, and runs on ours. The test-all extra has its other dependencies.
$(VENV)/.metaworld: $(VENV)/.test-all
	$(PIP) --no-deps "metaworld==3.1.*"
	touch $@

$(VENV)/.%: setup.py | $(BIN)/python
	$(PIP) -e ".[$*]"
	touch $@
