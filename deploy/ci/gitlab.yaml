# Include this in the .gitlab-ci.yml of your copy of aiconform. KUBECONFIG is a CI variable of type File.
aiconform:
  image: python:3.12-slim
  timeout: 2h
  resource_group: aiconform # two runs would compete for the accelerators
  variables:
    AICONFORM_CONFIG: aiconform.yaml # commit your config at this path
  script:
    - pip install --quiet .
    - aiconform doctor
    - aiconform run -o reports/ci
  after_script:
    - if [ "$CI_JOB_STATUS" = canceled ]; then aiconform cleanup; fi
  artifacts:
    when: always
    paths: [reports/ci]
    reports:
      junit: reports/ci/junit.xml
