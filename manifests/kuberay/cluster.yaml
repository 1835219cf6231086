apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: $name
spec:
  headGroupSpec:
    # Only the head gives Ray a CPU, so a task that the worker submits must run on the head.
    rayStartParams: {num-cpus: "1", object-store-memory: "100000000"}
    template: $head
  workerGroupSpecs: $workers
