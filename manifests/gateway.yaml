apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: $name
spec:
  gatewayClassName: $class_name
  listeners:
    - name: http
      protocol: HTTP
      port: $port
      allowedRoutes:
        namespaces: {from: Same}
