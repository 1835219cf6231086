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
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: parts.aiconform.example}
spec:
  selectors:
    - cel: {expression: device.driver == "parts.aiconform.example"}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: fabric.aiconform.example}
spec:
  selectors:
    - cel: {expression: device.driver == "fabric.aiconform.example"}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: net.aiconform.example}
spec:
  selectors:
    - cel: {expression: device.driver == "net.aiconform.example"}
---
# The stand-in inference gateway serves this one Gateway. It has no class, so nothing else is sent its way.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: inference, namespace: lab-system}
spec:
  gatewayClassName: stand-in
  listeners: [{name: http, protocol: HTTP, port: 8001, allowedRoutes: {namespaces: {from: All}}}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: composer}
webhooks:
  - name: requests.composer.aiconform.example
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {url: "https://127.0.0.1:9444/", caBundle: $ca}
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: [cro.hpsys.ibm.ie.com], apiVersions: [v1alpha1], resources: [composabilityrequests]}
