PYTHON ?= python3
BIN := .venv/bin
HAD_VENV := $(wildcard .venv)
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable
# pip skips bytecode compilation, so Python must cache the bytecode of the modules that it imports.
unexport PYTHONDONTWRITEBYTECODE
export PATH := $(CURDIR)/$(BIN):$(PATH)

PYTEST := $(BIN)/pytest --numprocesses 2 --dist worksteal

.PHONY: run setup test test-slow docs

run: .venv/.run
	@test -e .git || $(BIN)/dvc config --local core.no_scm true
	$(BIN)/dvc repro

# Precompile, so that no benchmark includes it. Files for other Python versions fail to compile.
setup: .venv/.test-slow
	@$(BIN)/python -W ignore -m compileall -qq -j 0 .venv/lib pipeline || true

test: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(PYTEST) -m "not slow"

test-slow: .venv/.test-slow
	$(PYTEST) -m slow

docs: .venv/.run
	$(BIN)/python -m scripts.generate_docs

# Debian, Ubuntu and Colab omit ensurepip, so venv fails. The system's pip then installs pip.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(0 if (3, 11) <= sys.version_info < (3, 14) else \
		"Python 3.11 to 3.13 is needed. Name one: make run PYTHON=python3.12")'
	@$(PYTHON) -m venv .venv >/dev/null 2>&1 || { \
		$(PYTHON) -m pip --version >/dev/null && $(PYTHON) -m venv --without-pip .venv && \
		$(PYTHON) -m pip --python $(BIN)/python install --quiet pip; } || { \
		test -n "$(HAD_VENV)" || rm -rf .venv; \
		echo "Cannot make .venv. On Debian or Ubuntu, install python3-venv, and run this again." >&2; \
		exit 1; }

.venv/.run: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) ".[kaggle]"
	@touch $@

.venv/.test: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) ".[kaggle,dev]"
	@touch $@ .venv/.run

.venv/.test-slow: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) ".[kaggle,dev,cluster,jax,torch,test-slow]"
	@touch $@ .venv/.test .venv/.run
