# Both of nasflow's images. They differ only in their build of torch, whose CUDA wheels bring their own libraries.
# BASE needs python3, 3.11 or later, with venv.
ARG BASE=python:3.12-slim
FROM ${BASE}

# Compiled at build time, since the root is read-only when it runs.
ENV VIRTUAL_ENV=/opt/nasflow PATH=/opt/nasflow/bin:$PATH PYTHONUNBUFFERED=1 UV_NO_CACHE=1 UV_COMPILE_BYTECODE=1
RUN python3 -m venv /opt/nasflow && pip install --no-cache-dir uv

# Debian packages. Torch needs a compiler to compile the cells of long trainings, which are slower without one.
ARG PACKAGES="g++"
RUN if [ -n "${PACKAGES}" ] && command -v apt-get; then \
      apt-get update -q && apt-get install -y -q --no-install-recommends ${PACKAGES} && rm -r /var/lib/apt/lists/*; fi

# What `uv pip install` is given: requirements, and options such as --torch-backend, --index-url or --find-links.
ARG TORCH="torch torchvision"
RUN uv pip install ${TORCH}

COPY pyproject.toml /src/
RUN uv pip install --requirements /src/pyproject.toml --extra mlflow --extra openvino --extra tensorboard

COPY README.md LICENSE /src/
COPY pipelines/compiled /src/pipelines/compiled
COPY src /src/src
RUN uv pip install --no-deps /src && rm -r /src

# A number, so that Kubernetes can see that it is not root. Torch looks up a user name, which no passwd entry gives.
USER 65532:65532
ENV HOME=/tmp USER=nasflow
# For programs that import ONNX Runtime without nasflow.
ENV ORT_DISABLE_TELEMETRY=1
# Where GKE mounts the GPU's driver.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
WORKDIR /tmp

# No ENTRYPOINT: kfp.local would put it before a component's own command.
CMD ["nasflow", "--help"]
