# What `aiconform run --in-cluster` creates. The Secret of the same name holds its config.
apiVersion: batch/v1
kind: Job
metadata: {name: $name, namespace: $namespace, labels: $labels}
spec:
  backoffLimit: 0 # a second try would hold the accelerators again, unasked
  template:
    metadata:
      labels: {aiconform.io/job: $id, sidecar.istio.io/inject: "false"}
      annotations:
        # The run makes an autoscaler look for nodes to remove.
        cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
        karpenter.sh/do-not-disrupt: "true"
    spec:
      restartPolicy: Never
      serviceAccountName: aiconform
      terminationGracePeriodSeconds: 180 # when stopped, it stores its report and removes its objects
      enableServiceLinks: false
      nodeSelector: $nodeSelector
      affinity: $affinity
      tolerations: $tolerations
      runtimeClassName: $runtimeClass
      imagePullSecrets: $pullSecrets
      securityContext:
        runAsNonRoot: true
        runAsUser: $user
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: aiconform
          image: $image
          args: $arguments
          env: $env
          resources:
            requests: {cpu: 100m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /config, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, secret: {secretName: $name}}
        - {name: tmp, emptyDir: {}}
