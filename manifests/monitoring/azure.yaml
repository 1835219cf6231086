apiVersion: azmonitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: monitor
spec:
  # Azure Monitor requires each monitor to state these limits.
  labelLimit: 63
  labelNameLengthLimit: 511
  labelValueLengthLimit: 1023
  selector: {matchLabels: $selector}
  podMetricsEndpoints:
    - {port: http}
