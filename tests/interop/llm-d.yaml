# llm-d's simulator as a prefill and a decode instance, with the routing sidecar in front of decode.
# Load both images into the lab under these names. Without --force-dummy-tokenizer the simulator asks a model hub.
apiVersion: v1
kind: Namespace
metadata: {name: llm-d}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: llm-d-prefill, namespace: llm-d}
spec:
  selector: {matchLabels: {llm-d.ai/role: prefill}}
  template:
    metadata: {labels: {llm-d.ai/role: prefill}}
    spec:
      nodeSelector: {aiconform.example/group: base} # the lab's other nodes come and go
      terminationGracePeriodSeconds: 1
      containers:
        - name: simulator
          image: llm-d-inference-sim:v0.10.2
          imagePullPolicy: Never
          args: [--model=simulated, --port=8000, --force-dummy-tokenizer]
          readinessProbe: {httpGet: {path: /health, port: 8000}, periodSeconds: 2, timeoutSeconds: 10}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: llm-d-decode, namespace: llm-d}
spec:
  selector: {matchLabels: {llm-d.ai/role: decode}}
  template:
    metadata: {labels: {llm-d.ai/role: decode}}
    spec:
      nodeSelector: {aiconform.example/group: base}
      terminationGracePeriodSeconds: 1
      containers:
        - name: routing-sidecar
          image: llm-d-routing-sidecar:v0.8.0
          imagePullPolicy: Never
          args: [--port=8000, --vllm-port=8001, --kv-connector=nixlv2, --secure-proxy=false]
          env: [{name: OTEL_TRACES_SAMPLER_ARG, value: "0"}] # there is no collector
          readinessProbe: {httpGet: {path: /health, port: 8000}, periodSeconds: 2, timeoutSeconds: 10}
        - name: simulator
          image: llm-d-inference-sim:v0.10.2
          imagePullPolicy: Never
          args: [--model=simulated, --port=8001, --force-dummy-tokenizer]
          readinessProbe: {httpGet: {path: /health, port: 8001}, periodSeconds: 2, timeoutSeconds: 10}
---
apiVersion: v1
kind: Service
metadata: {name: prefill, namespace: llm-d}
spec:
  selector: {llm-d.ai/role: prefill}
  ports: [{port: 8000}]
---
apiVersion: v1
kind: Service
metadata: {name: decode, namespace: llm-d}
spec:
  selector: {llm-d.ai/role: decode}
  ports: [{port: 8000}]
