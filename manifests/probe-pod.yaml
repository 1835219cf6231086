apiVersion: v1
kind: Pod
metadata:
  name: $name
  labels:
    aiconform.io/role: $name
spec:
  restartPolicy: Never
  terminationGracePeriodSeconds: 1
  automountServiceAccountToken: false
  enableServiceLinks: false
  nodeSelector:
    kubernetes.io/os: linux
  affinity: $affinity
  tolerations: $tolerations
  runtimeClassName: $runtime_class
  imagePullSecrets: $pull_secrets
  resourceClaims: $claims
  securityContext:
    runAsNonRoot: true
    runAsUser: $user
    supplementalGroups: $groups
    seccompProfile: {type: RuntimeDefault}
  containers: $containers
  volumes:
    - name: probe
      projected:
        sources:
          - configMap: {name: $program}
          - downwardAPI:
              items:
                - {path: signal, fieldRef: {fieldPath: "metadata.annotations['aiconform.io/signal']"}}
    - name: empty
      emptyDir: {}
