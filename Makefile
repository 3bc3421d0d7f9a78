PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
CONDA := $(firstword $(foreach client,micromamba mamba conda,$(shell command -v $(client))))

.PHONY: demo test lint format pipelines install s3-server

demo: $(INSTALLED)
	$(BIN)/nasflow run demo

test: $(INSTALLED) s3-server
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

format: $(INSTALLED)
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

pipelines: $(INSTALLED)
	$(BIN)/python -m pipelines

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit("nasflow needs Python 3.11 or later: make PYTHON=python3.11" * (sys.version_info < (3, 11)) or 0)'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --editable '.[dev]'
	touch $@

# The real server that the S3 tests start. Without one they skip, and say so.
s3-server:
	@test -x .tools/s3/bin/minio || command -v minio >/dev/null || test -z "$(CONDA)" \
	  || $(CONDA) create --yes --quiet --prefix "$(CURDIR)/.tools/s3" --override-channels -c conda-forge minio-server \
	  || echo "WARNING: minio-server could not be installed"
