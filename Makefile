WINDOWS := $(filter Windows_NT,$(OS))
PYTHON ?= $(if $(WINDOWS),python,python3)
BIN := .venv/$(if $(WINDOWS),Scripts,bin)
INSTALL := $(BIN)/python -m pip install --quiet

.PHONY: demo test soak bench bench-all

demo: .venv/.core
	$(BIN)/compose demo

test: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2

soak: .venv/.dev
	COMPOSE_SOAK=1 $(BIN)/pytest tests/dig tests/install

bench: .venv/.core
	$(INSTALL) -e ".[bench]"
	$(BIN)/python -m benchmarks $(if $(FEYNMAN),--feynman $(FEYNMAN))

bench-all: bench .venv/.dev
	$(BIN)/python -m benchmarks.dig
	$(BIN)/python -m benchmarks.agents
	$(BIN)/python -m benchmarks.knowledge

.venv/.core: pyproject.toml
	test -d .venv || $(PYTHON) -m venv .venv
	$(INSTALL) -e .
	touch $@

.venv/.dev: .venv/.core
	$(INSTALL) torch==2.13.0
	$(INSTALL) -e ".[dev,rl,dask]"
	touch $@
