PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
TEST_MODELS := HuggingFaceTB/SmolVLM-256M-Instruct HuggingFaceTB/SmolLM2-135M-Instruct

export HF_HUB_DISABLE_TELEMETRY := 1

.PHONY: demo check check-llama lint test models docs

demo: $(VENV)/.run
	$(BIN)/gaze demo

check: lint test

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: models
	$(BIN)/pytest

check-llama: $(VENV)/.dev
	$(BIN)/python scripts/set_up_llama.py build/llama
	$(BIN)/pytest -m llama tests/test_llama_server.py

models: $(VENV)/.dev
	$(BIN)/python scripts/fetch_models.py $(TEST_MODELS)

docs: $(VENV)/.run
	$(BIN)/python scripts/write_reference.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.run: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) 'pip>=25.1'
	$(INSTALL) --editable '.[local]'
	touch $@

$(VENV)/.dev: $(VENV)/.run
	$(INSTALL) --editable '.[all]' --group dev
	touch $@
