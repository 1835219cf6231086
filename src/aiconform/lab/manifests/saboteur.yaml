apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: saboteur}
webhooks:
  - &webhook
    name: saboteur.aiconform.example
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {url: "https://127.0.0.1:9443/", caBundle: $ca}
    rules:
      - operations: [CREATE, UPDATE]
        apiGroups: [gateway.networking.k8s.io, resource.k8s.io, operator.aiconform.example]
        apiVersions: [v1]
        resources: [httproutes, httproutes/status, resourceclaims, resourceclaims/status, trainings]
  # Refuses one labelled object, which shows when the API server has started to call the webhook.
  - <<: *webhook
    name: canary.aiconform.example
    objectSelector: {matchLabels: {aiconform.example/canary: ""}}
    rules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [configmaps]}
