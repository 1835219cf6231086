apiVersion: monitoring.googleapis.com/v1
kind: PodMonitoring
metadata:
  name: monitor
spec:
  selector: {matchLabels: $selector}
  endpoints:
    - {port: http, interval: 30s}
