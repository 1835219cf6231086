# What only the lab has: its runtime hook, and the programs that run beside its API server.
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: sim}
handler: sim
---
apiVersion: v1
kind: Namespace
metadata: {name: traefik}
---
# Traefik runs beside the API server, so its Service lists the endpoint itself.
apiVersion: v1
kind: Service
metadata:
  name: traefik
  namespace: traefik
  labels: {app.kubernetes.io/name: traefik}
spec:
  ports: [{name: web, port: 80, targetPort: web}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: traefik
  namespace: traefik
  labels: {kubernetes.io/service-name: traefik}
addressType: IPv4
ports: [{name: web, port: 8000}]
endpoints: [{addresses: [10.200.0.1], conditions: {ready: true}}]
---
# Prometheus is real. Like Traefik, it runs beside the API server.
apiVersion: v1
kind: Service
metadata: {name: prometheus, namespace: lab-system}
spec:
  ports: [{name: web, port: 9090}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: prometheus
  namespace: lab-system
  labels: {kubernetes.io/service-name: prometheus}
addressType: IPv4
ports: [{name: web, port: 9090}]
endpoints: [{addresses: [10.200.0.1], conditions: {ready: true}}]
