apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: $name
spec:
  headGroupSpec:
    # Only the head has a CPU for Ray, so the worker's task must cross to it.
    rayStartParams: {num-cpus: "1", object-store-memory: "100000000"}
    template: $head
  workerGroupSpecs: $workers
