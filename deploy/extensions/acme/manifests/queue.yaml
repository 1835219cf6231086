apiVersion: gang.aiconform.example/v1
kind: Queue
metadata: {name: queue}
spec: {devices: $devices}
