apiVersion: operator.victoriametrics.com/v1beta1
kind: VMServiceScrape
metadata:
  name: $name
  namespace: $home
  labels: $labels
spec:
  namespaceSelector: {matchNames: [$namespace]}
  selector: {matchLabels: $selector}
  endpoints:
    - {port: http}
