# sonobuoy run --plugin deploy/sonobuoy.yaml --wait
sonobuoy-config:
  driver: Job
  plugin-name: aiconform
  description: CNCF AI Conformance
  # Not junit: Sonobuoy shows a JUnit file whose cases were all skipped as passed.
  result-format: manual
  result-files: [sonobuoy_results.yaml]
config-map:
  aiconform.yaml: |
    # Your config goes here.
podSpec:
  restartPolicy: Never
  serviceAccountName: sonobuoy-serviceaccount
  terminationGracePeriodSeconds: 180
  nodeSelector: {kubernetes.io/os: linux}
  containers: []
extra-volumes:
  - {name: tmp, emptyDir: {}}
spec:
  name: plugin
  image: aiconform:0.1.0 # change this to where you pushed the image that `make image` builds
  args: [run, --sonobuoy, --config, /tmp/sonobuoy/config/aiconform.yaml] # add any options of `aiconform run`
  securityContext:
    runAsNonRoot: true
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities: {drop: [ALL]}
    seccompProfile: {type: RuntimeDefault}
  volumeMounts:
    - {name: tmp, mountPath: /tmp}
