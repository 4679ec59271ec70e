PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4

.PHONY: demo test soak lint

demo: .venv/installed
	$(BIN)/lapformer demo

test: .venv/installed
	$(PYTEST) --dist loadfile

soak: .venv/installed
	$(PYTEST) --dist worksteal -m soak

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: requirements.txt pyproject.toml .python-version
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --no-compile --requirement requirements.txt --editable .
	touch $@
