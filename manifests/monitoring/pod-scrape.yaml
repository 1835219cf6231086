apiVersion: operator.victoriametrics.com/v1beta1
kind: VMPodScrape
metadata:
  name: $name
  namespace: $home
  labels: $labels
spec:
  namespaceSelector: {matchNames: [$namespace]}
  selector: {matchLabels: $selector}
  podMetricsEndpoints:
    - {port: http}
