PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable

# Modules are compiled when first imported. Unless that is kept, each process takes half a minute to start.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: quickstart test install

quickstart: $(VENV)/.train
	$(BIN)/skillos train recipe=quickstart

test: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

install: $(VENV)/.dev

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.train: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[train]'
	touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[train,embed,alfworld,webshop,bfcl,math,parquet,serve,wandb,verl,dev]'
	touch $@ $(VENV)/.train
