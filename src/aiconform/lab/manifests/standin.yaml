# Applied once for each stand-in that has one replica.
apiVersion: apps/v1
kind: Deployment
metadata: {name: $name, namespace: lab-system}
spec:
  selector: {matchLabels: {app: $name}}
  template:
    metadata: {labels: {app: $name}}
    spec:
      serviceAccountName: stand-in
      terminationGracePeriodSeconds: 1
      containers:
        - name: stand-in
          image: $image
          command: [python3, -um, $module]
          env: [{name: TIMING, value: $timing}]
          resources: {requests: {cpu: 100m}} # with none, a crowd of probes starves it and its webhook times out
          readinessProbe: $readiness
          volumeMounts: [{name: code, mountPath: /standins}, {name: tls, mountPath: /tls}]
      volumes:
        - {name: code, configMap: {name: stand-ins}}
        - {name: tls, secret: {secretName: tls}}
---
apiVersion: v1
kind: Service
metadata: {name: $name, namespace: lab-system}
spec:
  selector: {app: $name}
  ports: [{name: https, port: 443, targetPort: 8443}]
