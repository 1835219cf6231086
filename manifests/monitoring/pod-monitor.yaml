apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: $name
  namespace: $home
  labels: $labels
spec:
  namespaceSelector: {matchNames: [$namespace]}
  selector: {matchLabels: $selector}
  podMetricsEndpoints:
    - {port: http}
