# Copy this to .github/workflows/ in your copy of aiconform. It creates a kind cluster with simulated accelerators.
name: AI conformance on kind
on:
  workflow_dispatch:
permissions:
  contents: read

jobs:
  kind:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - uses: helm/kind-action@v1
        with:
          version: v0.30.0
          cluster_name: aiconform
          config: deploy/kind/cluster.yaml
      - run: make kind-addons PYTHON=python3
      - run: .venv/bin/aiconform run --config reports/kind.yaml -o reports/ci
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: aiconform-kind
          path: reports/ci
