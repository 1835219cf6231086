groupName: worker
replicas: 1
minReplicas: 1
maxReplicas: 1
rayStartParams: {num-cpus: "0", object-store-memory: "100000000"}
template: $template
