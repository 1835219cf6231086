apiVersion: gang.aiconform.example/v1
kind: Gang
metadata: {name: $name}
spec: {size: $size}
