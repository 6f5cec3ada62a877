PYTHON ?= python3
BIN = .venv/bin
TORCH = $(shell grep '^torch' requirements.txt)

.PHONY: run test lint demos

run: .venv/installed
	$(BIN)/streamlit run app

test: .venv/installed-dev
	$(BIN)/pytest

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

demos: .venv/installed
	$(BIN)/python -m deepfm_core.demos

# PyPI's torch for Linux is a CUDA build of several GB. PyTorch's own index has the CPU build, and is
# asked for torch alone, since pip would retry it for every package when it cannot be reached.
.venv/installed: requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: try make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
ifeq ($(shell uname),Linux)
	$(BIN)/pip install --no-deps --retries 1 --timeout 20 --extra-index-url https://download.pytorch.org/whl/cpu '$(TORCH)'
endif
	$(BIN)/pip install -r requirements.txt
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install -e '.[dev]'
	touch $@
