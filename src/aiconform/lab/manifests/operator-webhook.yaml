apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: operator}
webhooks:
  - name: trainings.operator.aiconform.example
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {service: {namespace: lab-system, name: operator}, caBundle: $ca}
    rules:
      - {operations: [CREATE], apiGroups: [operator.aiconform.example], apiVersions: [v1], resources: [trainings]}
