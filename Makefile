PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
OLDEST_KFP := 2.15.0
CONDA := $(firstword $(foreach client,micromamba mamba conda,$(shell command -v $(client))))

# For `make images`. docs/guides/kubernetes.md explains them.
BUILDER ?= $(firstword $(foreach builder,docker podman buildah,$(shell command -v $(builder))))
REGISTRY ?= localhost
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' pyproject.toml)
BASE ?= python:3.12-slim
TORCH_cpu ?= torch torchvision --torch-backend cpu
TORCH_cuda ?= torch torchvision

.PHONY: demo test test-slow gpu-check lint lint-workflows format pipelines install s3-server mlflow-server kserve-sdk images push kind local-cluster local-images

demo: $(INSTALLED)
	$(BIN)/nasflow run demo

test: $(INSTALLED) s3-server mlflow-server .tools/kfp-$(OLDEST_KFP)
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m 'not slow' $(ARGS)

test-slow: $(INSTALLED) s3-server mlflow-server kserve-sdk
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m slow $(ARGS)

gpu-check: $(INSTALLED)
	$(BIN)/python -m benchmarks.gpu_check $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

lint-workflows:
	@test -x .tools/actionlint/bin/actionlint || $(or $(CONDA),conda) create --yes --quiet \
	  --prefix "$(CURDIR)/.tools/actionlint" --override-channels -c conda-forge actionlint shellcheck
	PATH="$(CURDIR)/.tools/actionlint/bin:$$PATH" actionlint .github/workflows/*.yaml

format: $(INSTALLED)
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

pipelines: $(INSTALLED)
	$(BIN)/python -m pipelines

images: image-cpu image-cuda

image-%:
	@test -n "$(BUILDER)" || { echo "install docker, podman or buildah"; exit 2; }
	BUILDAH_LAYERS=true $(BUILDER) build $(BUILD_ARGS) --build-arg BASE='$(BASE)' --build-arg TORCH='$(TORCH_$*)' \
	  --file images/Dockerfile --tag $(REGISTRY)/nasflow:$(VERSION)-$* .

push:
	$(BUILDER) push $(REGISTRY)/nasflow:$(VERSION)-cpu
	$(BUILDER) push $(REGISTRY)/nasflow:$(VERSION)-cuda

kind: $(INSTALLED)
	BUILDER='$(BUILDER)' VERSION=$(VERSION) tools/test-on-kind $(ARGS)

local-cluster: $(INSTALLED)
	VERSION=$(VERSION) tools/test-on-local-cluster $(ARGS)

local-images:
	VERSION=$(VERSION) PREPARE_ONLY=1 tools/test-on-local-cluster

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit("nasflow needs Python 3.11 or later: make PYTHON=python3.11" * (sys.version_info < (3, 11)) or 0)'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --editable '.[dev]'
	touch $@

# The schemas of the oldest server that must accept the pipelines. They cannot share .venv with the SDK's.
.tools/kfp-%: | $(INSTALLED)
	$(BIN)/pip install --quiet --no-deps --target $@ kfp-pipeline-spec==$* kfp-kubernetes==$*

# The real server that the S3 tests start. Without one they skip, and say so.
s3-server:
	@test -x .tools/s3/bin/minio || command -v minio >/dev/null || test -z "$(CONDA)" \
	  || $(CONDA) create --yes --quiet --prefix "$(CURDIR)/.tools/s3" --override-channels -c conda-forge minio-server \
	  || echo "WARNING: minio-server could not be installed"

# KServe's SDK, which serves an export in a slow test. It needs older packages than .venv has.
kserve-sdk:
	@test -f .tools/kserve/.installed || { $(PYTHON) -m venv .tools/kserve \
	  && .tools/kserve/bin/pip install --quiet --no-compile kserve onnxruntime pillow && touch .tools/kserve/.installed; }

# The real server that the tracking tests start. Its many packages stay out of .venv, whose versions they would change.
mlflow-server:
	@test -f .tools/mlflow/.installed || { $(PYTHON) -m venv .tools/mlflow \
	  && .tools/mlflow/bin/pip install --quiet --no-compile 'mlflow>=3,<4' && touch .tools/mlflow/.installed; } \
	  || echo "WARNING: the MLflow server could not be installed"
