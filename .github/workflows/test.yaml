name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: test-${{ github.ref }}
  cancel-in-progress: true

jobs:
  tests:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.13"]
    env:
      NASFLOW_REQUIRE_S3: "1"
      NASFLOW_REQUIRE_BROWSER: "1"
      NASFLOW_REQUIRE_MLFLOW: "1"
      NASFLOW_REQUIRE_KSERVE: "1"
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      # The runner's conda installs MinIO and actionlint, and its Chrome opens the report.
      - run: make lint lint-workflows test test-slow

  kubeflow:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: azure/setup-helm@v4
      - uses: helm/kind-action@v1
        with:
          install_only: true
      - name: Make room for torch and the images
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - run: make kind KFP=1
