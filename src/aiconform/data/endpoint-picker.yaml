# What aiconform knows about the Inference Extension's endpoint picker, 1.0 to 1.5, and llm-d's, which continues it.
# providers/endpoint_picker.py describes the keys. Flags and variables are regular expressions for the whole name.

copiedFlags:
  - grpc-port|grpc-health-port|metrics-port|secure-serving|tls-min-version|tls-cipher-suites
  - grpc-max-(recv|send)-msg-size|drain-timeout|health-checking|disable-endpoint-subset-filter
  - refresh-metrics-interval|refresh-prometheus-metrics-interval|metrics-staleness-threshold
  - v|zap-[a-z-]+|enable-pprof|metrics-endpoint-auth|emit-endpoint-scores|enable-grpc-stream-metrics
  - allow-experimental-plugins

droppedFlags:
  cert-path|enable-cert-reload: the copy makes a self-signed certificate, since no Secret is copied
  metrics-cert-dir|metrics-client-ca-file: nothing reads the copy's own metrics
  ha-enable-leader-election: the copy has one replica
  model-server-metrics-[a-z-]+: the suite's model servers serve their metrics by HTTP, on the pool's port

metrics:
  - vllm:num_requests_waiting
  - vllm:num_requests_running
  - vllm:kv_cache_usage_perc
  - vllm:gpu_cache_usage_perc
  - vllm:lora_requests_info
  - vllm:cache_config_info

# For tracing, tokenizers, trusted certificates, proxies, and Go's runtime.
unneededVariables: OTEL_\w+|HF_\w+|SSL_CERT_(DIR|FILE)|(?i:(https?|no)_proxy)|GO(MAXPROCS|MEMLIMIT|GC)|TZ

loadScorers: [queue-scorer, kv-cache-utilization-scorer, running-requests-size-scorer, load-aware-scorer]
otherScorers:
  - prefix-cache-scorer
  - no-hit-lru-scorer
  - lora-affinity-scorer
  - session-affinity-scorer
  - active-request-scorer
  - token-load-scorer
  - prefix-cache-affinity-filter
otherPlugins:
  - single-profile-handler
  - max-score-picker
  - weighted-random-picker
  - random-picker
  - decode-filter # it keeps a server that has no role
  - metrics-data-source
  - core-metrics-extractor
  - approx-prefix-cache-producer
  - inflight-load-producer
  - openai-parser
  - utilization-detector
spreadingPlugins: [weighted-random-picker, no-hit-lru-scorer]
featureGates: [dataLayer, prepareDataPlugins]
