apiVersion: v1
kind: Service
metadata:
  name: $name
spec:
  selector:
    aiconform.io/role: $name
  ports:
    - {name: http, port: $port}
