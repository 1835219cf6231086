# The simulated driver, Prometheus and Traefik as pods; the lab runs them outside its cluster.
# `make kind-addons` applies these together with the lab's stand-in products.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: sim-driver, namespace: lab-system}
spec:
  selector: {matchLabels: {app: driver}}
  template:
    metadata: {labels: {app: driver}}
    spec:
      serviceAccountName: stand-in
      containers:
        - name: driver
          image: $image
          command: [python3, -m, aiconform.lab.sim.pod]
          env: [{name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]
          securityContext: {privileged: true, runAsUser: 0} # needed to create loop devices
          volumeMounts:
            - {name: devices, mountPath: /run/sim}
            - {name: cdi, mountPath: /run/cdi}
            - {name: dra, mountPath: /var/lib/kubelet/plugins_registry}
            - {name: plugins, mountPath: /var/lib/kubelet/device-plugins}
      volumes:
        - {name: devices, hostPath: {path: /run/sim, type: DirectoryOrCreate}}
        - {name: cdi, hostPath: {path: /run/cdi, type: DirectoryOrCreate}}
        - {name: dra, hostPath: {path: /var/lib/kubelet/plugins_registry}}
        - {name: plugins, hostPath: {path: /var/lib/kubelet/device-plugins}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: prometheus, namespace: lab-system}
data: {prometheus.yaml: $scraping}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: prometheus, namespace: lab-system}
spec:
  selector: {matchLabels: {app: prometheus}}
  template:
    metadata: {labels: {app: prometheus}}
    spec:
      serviceAccountName: stand-in
      containers:
        - name: prometheus
          image: prom/prometheus:v2.34.0
          command: [prometheus, --config.file=/config/prometheus.yaml, --storage.tsdb.path=/data]
          readinessProbe: {httpGet: {port: 9090, path: /-/ready}, periodSeconds: 2, timeoutSeconds: 10}
          volumeMounts: [{name: config, mountPath: /config}, {name: data, mountPath: /data}]
      volumes: [{name: config, configMap: {name: prometheus}}, {name: data, emptyDir: {}}]
---
apiVersion: v1
kind: Service
metadata: {name: prometheus, namespace: lab-system}
spec:
  selector: {app: prometheus}
  ports: [{name: web, port: 9090}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: traefik, namespace: lab-system}
spec:
  selector: {matchLabels: {app: traefik}}
  template:
    metadata: {labels: {app: traefik}}
    spec:
      serviceAccountName: stand-in
      containers:
        - name: traefik
          image: traefik:v3.7.1
          command:
            - traefik
            - --entryPoints.web.address=:8000
            - --global.checkNewVersion=false
            - --providers.kubernetesGateway=true
---
apiVersion: v1
kind: Service
metadata:
  name: traefik
  namespace: lab-system
  labels: {app.kubernetes.io/name: traefik}
spec:
  selector: {app: traefik}
  ports: [{name: web, port: 80, targetPort: 8000}]
