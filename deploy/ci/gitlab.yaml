# Include this in the .gitlab-ci.yml of the repository that has your conformance/ folder, and add a nightly pipeline
# schedule. See docs/ci.md. It needs two CI/CD variables:
#   AICONFORM_PACKAGE  what pip installs, such as the URL of a release's wheel
#   KUBECONFIG         of type File, once for each flavour, with the flavour as its environment scope
aiconform:
  image: python:3.12-slim
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule" || $CI_PIPELINE_SOURCE == "web"
  parallel:
    matrix:
      - FLAVOUR: [standard, edge]
  environment:
    name: $FLAVOUR
    action: verify
  resource_group: aiconform-$FLAVOUR # two runs would compete for the accelerators
  timeout: 2h 15m
  variables:
    RUNNER_SCRIPT_TIMEOUT: 2h # the job's own timeout would skip after_script and the upload
  script:
    - python3 -m venv .venv
    - .venv/bin/pip install --quiet "${AICONFORM_PACKAGE:?}"
    - .venv/bin/aiconform doctor --config conformance/base.yaml --config "conformance/flavours/$FLAVOUR.yaml" || true
    - >-
      .venv/bin/aiconform run --config conformance/base.yaml --config "conformance/flavours/$FLAVOUR.yaml"
      --known-failures "conformance/known-failures/$FLAVOUR.yaml" --label "$FLAVOUR" -o "reports/$FLAVOUR"
  after_script:
    - | # not only "canceled": a script that timed out has another status
      if [ "$CI_JOB_STATUS" != success ]; then
        .venv/bin/aiconform cleanup --config conformance/base.yaml --config "conformance/flavours/$FLAVOUR.yaml"
      fi
  artifacts:
    when: always
    paths:
      - reports/$FLAVOUR
    reports:
      junit: reports/$FLAVOUR/junit.xml
