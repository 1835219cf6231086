apiVersion: v1
kind: Service
metadata:
  name: $name
spec:
  selector:
    aiconform.io/role: $role
  ports:
    - {name: http, port: $port}
