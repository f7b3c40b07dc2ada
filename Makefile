PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint fuzz docs goldens bench

demo: .venv/.core
	mkdir -p build
	$(BIN)/moco inspect testdata/digits/digits.pb
	$(BIN)/moco convert testdata/digits/digits.pb -o build/digits.onnx
	$(BIN)/moco convert testdata/digits/digits.pb -o build/digits.canon
	@echo "Reading ten handwritten digits, 0 to 9:"
	$(BIN)/moco run build/digits.canon --feeds=testdata/digits/feeds.npz

test: .venv/.dev .venv/.old
	$(BIN)/pytest -q -n auto --maxprocesses 4

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

fuzz: .venv/.dev
	$(BIN)/python -m tests.fuzz.run --graphs 20000

docs: .venv/.dev
	$(BIN)/python -m tests.docs.generate

goldens: .venv/.dev
	$(BIN)/moco golden record testdata/golden
	$(BIN)/python -m tests.integration.golden_operators

bench: .venv/.dev
	$(BIN)/python -m pip install --quiet --editable '.[peers]'
	$(BIN)/python -m pip uninstall --quiet --yes openvino-telemetry
	$(BIN)/python -m benchmarks.conversion
	$(BIN)/python -m benchmarks.saved_models
	$(BIN)/python -m benchmarks.latency
	$(BIN)/python -m benchmarks.scaling
	$(BIN)/python -m benchmarks.growth
	$(BIN)/python -m benchmarks.int8
	$(BIN)/python -m benchmarks.vocabulary

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	$(BIN)/python -m pip uninstall --quiet --yes openvino-telemetry
	touch $@

# Runtimes that are years old need NumPy 1, and so an environment of their own.
.venv/.old: tests/consumers/old_runtimes.txt | $(BIN)/python
	$(PYTHON) -m venv .venv/old
	.venv/old/bin/python -m pip install --quiet --requirement $<
	touch $@
