name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write # for the release that holds the wheel
  packages: write # for the images and the chart

jobs:
  publish:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: azure/setup-helm@v4
      - name: Check that the tag is the version of the package and of the chart
        run: |
          version=${GITHUB_REF_NAME#v}
          grep -Fx "version = \"$version\"" pyproject.toml
          grep -Fx "version: $version" charts/nasflow/Chart.yaml
          grep -Fx "appVersion: $version" charts/nasflow/Chart.yaml
          echo "REGISTRY=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}" >>"$GITHUB_ENV"
      - name: Make room for the CUDA image
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - name: Build the wheel, the images, and a chart that names them
        run: |
          pip wheel --no-deps --wheel-dir dist .
          make images
          sed -i "s|repository: localhost/nasflow|repository: $REGISTRY/nasflow|" charts/nasflow/values.yaml
          helm package charts/nasflow --destination dist
      - name: Publish them
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          make push
          helm push dist/*.tgz "oci://$REGISTRY/charts"
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/* pipelines/compiled/*.yaml
