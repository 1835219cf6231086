# Copy this to .github/workflows/ in your copy of aiconform. The secret KUBECONFIG holds a kubeconfig's text.
name: AI conformance
on:
  workflow_dispatch:
permissions:
  contents: read
concurrency: aiconform # two runs would compete for the accelerators

jobs:
  cluster:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    env:
      AICONFORM_CONFIG: aiconform.yaml # commit your config at this path
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: make install PYTHON=python3
      - name: Write the kubeconfig
        env:
          TEXT: ${{ secrets.KUBECONFIG }}
        run: |
          umask 077
          printf '%s\n' "$TEXT" > "$RUNNER_TEMP/kubeconfig"
          echo "KUBECONFIG=$RUNNER_TEMP/kubeconfig" >> "$GITHUB_ENV"
      - run: .venv/bin/aiconform doctor
      - run: .venv/bin/aiconform run -o reports/ci
      - if: always() && hashFiles('reports/ci/report.json')
        run: .venv/bin/aiconform report reports/ci --summary "$GITHUB_STEP_SUMMARY"
      - if: cancelled()
        run: .venv/bin/aiconform cleanup
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: aiconform # junit.xml, and the evidence
          path: reports/ci

  kind: # this job creates its own kind cluster, with simulated accelerators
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
