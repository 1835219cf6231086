apiVersion: batch/v1
kind: Job
metadata:
  name: $name
spec:
  completionMode: Indexed
  completions: $size
  parallelism: $size
  backoffLimit: 0
  template: $template
