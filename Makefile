PYTHON ?= python3
BIN := .venv/bin
# The tests start many processes, and each would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test lint

run: .venv/.ready
	$(BIN)/python run_recbole_conf.py --model=UAMF --dataset=ml-100k

test: .venv/.ready
	$(BIN)/python -m pytest -q --numprocesses=auto --maxprocesses=4 --dist=loadgroup

lint: .venv/.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

.venv/.ready: pyproject.toml requirements-tested.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements-tested.txt -e '.[dev]'
	touch $@
