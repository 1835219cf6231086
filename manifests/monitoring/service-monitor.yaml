apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: $name
  namespace: $home
  labels: $labels
spec:
  namespaceSelector: {matchNames: [$namespace]}
  selector: {matchLabels: $selector}
  endpoints:
    - {port: http}
