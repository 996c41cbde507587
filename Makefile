# Each target sets up .venv by itself. All it needs is Python 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --editable

.PHONY: help demo test lint

help:
	@echo "make demo   watch a refund survive a killed worker (needs no key)"
	@echo "make test   run the tests"
	@echo "make lint   check style, types and import layers"

demo: .venv/.runtime
	@$(BIN)/stateward demo

test: .venv/.dev
	$(BIN)/pytest -n 4

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# A stamp is written last, so a step that was interrupted runs again.
.venv/.created:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { \
		echo "Stateward needs Python 3.11 or later, but $(PYTHON) is" \
			"$$($(PYTHON) --version 2>/dev/null || echo missing)." \
			"Name another, as in: make $(MAKECMDGOALS) PYTHON=python3.12" >&2; \
		exit 1; }
	$(PYTHON) -m venv .venv
	@touch $@

.venv/.runtime: pyproject.toml | .venv/.created
	@echo "Installing Stateward into .venv (once)"
	@$(INSTALL) .
	@touch $@

.venv/.dev: pyproject.toml | .venv/.created
	@echo "Installing Stateward and its development tools into .venv (once)"
	@$(INSTALL) '.[dev]'
	@touch .venv/.runtime $@
