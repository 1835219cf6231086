# Added to the lab's config while a disaggregation fault is on.
disaggregatedInference:
  name: the lab's inference engine
  standIn: true
  namespace: lab-system
  url: http://decode.lab-system.svc:443
  model: stand-in
  prefill: {podLabels: {app: prefill}, port: 8443, workload: {name: prefill}}
  decode: {podLabels: {app: decode}, port: 8443, workload: {name: decode}}
  promptTokens: [engine_prompt_tokens_total]
  generatedTokens: [engine_generated_tokens_total]
  transferredTokens: ['engine_handed_tokens_total{model="any"}']
  mayScale: true
