# The Job that `aiconform run --in-cluster` creates. The Secret of the same name holds its config and extensions.
apiVersion: batch/v1
kind: Job
metadata: {name: $name, namespace: $namespace, labels: $labels}
spec:
  backoffLimit: 0 # a retry would allocate the accelerators again without the user asking
  template:
    metadata:
      labels: {aiconform.io/job: $id, sidecar.istio.io/inject: "false"}
      annotations:
        # The run triggers a scale-down, which must not evict this pod.
        cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
        karpenter.sh/do-not-disrupt: "true"
    spec:
      restartPolicy: Never
      serviceAccountName: aiconform
      terminationGracePeriodSeconds: 180 # time to store the report and delete the run's objects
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
        - {name: config, secret: {secretName: $name, items: $items}}
        - {name: tmp, emptyDir: {}}
