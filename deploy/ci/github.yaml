# Copy this to .github/workflows/ in the repository that has your conformance/ folder. See docs/ci.md.
# Each flavour is an environment, whose secret KUBECONFIG holds a kubeconfig's text.
name: AI conformance
on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
permissions:
  contents: read
env:
  AICONFORM_PACKAGE: ${{ vars.AICONFORM_PACKAGE }} # what pip installs, such as the URL of a release's wheel

jobs:
  conformance:
    strategy:
      fail-fast: false
      matrix:
        flavour: [standard, edge]
    runs-on: ubuntu-latest
    environment: ${{ matrix.flavour }}
    concurrency: aiconform-${{ matrix.flavour }} # two runs would compete for the accelerators
    timeout-minutes: 120
    env:
      FLAVOUR: ${{ matrix.flavour }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install --quiet "${AICONFORM_PACKAGE:?}"
      - name: Write the kubeconfig
        env:
          TEXT: ${{ secrets.KUBECONFIG }}
        run: |
          umask 077
          printf '%s\n' "$TEXT" > "$RUNNER_TEMP/kubeconfig"
          echo "KUBECONFIG=$RUNNER_TEMP/kubeconfig" >> "$GITHUB_ENV"
      - name: Log what the cluster lacks
        continue-on-error: true
        run: aiconform doctor --config conformance/base.yaml --config "conformance/flavours/$FLAVOUR.yaml"
      - name: Test the cluster
        # A cancelled job signals only the shell, so exec puts aiconform in its place.
        run: >-
          exec aiconform run --config conformance/base.yaml --config "conformance/flavours/$FLAVOUR.yaml"
          --known-failures "conformance/known-failures/$FLAVOUR.yaml" --label "$FLAVOUR" -o "reports/$FLAVOUR"
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: report-${{ matrix.flavour }} # junit.xml, and the evidence
          path: reports/${{ matrix.flavour }}
      - if: cancelled()
        run: aiconform cleanup --config conformance/base.yaml --config "conformance/flavours/$FLAVOUR.yaml"
      - name: Add a summary to the job's page
        if: always()
        continue-on-error: true # there is no report after exit status 2
        run: aiconform report "reports/$FLAVOUR" --summary "$GITHUB_STEP_SUMMARY"

  history:
    needs: conformance
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    permissions:
      actions: read
      contents: read
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install --quiet "${AICONFORM_PACKAGE:?}"
      - name: Download the reports of the last 30 runs
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          runs=$(gh run list --workflow "$GITHUB_WORKFLOW" --branch "$GITHUB_REF_NAME" --limit 30 --json databaseId --jq '.[].databaseId')
          for run in $runs; do
            gh run download "$run" --pattern 'report-*' --dir "nights/$run" || echo "::warning::No reports from run $run"
          done
      - run: aiconform history nights -o history.html
      - uses: actions/upload-artifact@v4
        with:
          name: history
          path: | # the page links to each run's report
            history.html
            nights/*/*/report.html
