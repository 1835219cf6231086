# kind create cluster --config deploy/kind/cluster.yaml
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
name: aiconform
# The simulated accelerator needs the stable DRA API of 1.34, and CDI.
containerdConfigPatches:
  - |
    [plugins."io.containerd.grpc.v1.cri"]
    enable_cdi = true
nodes:
  - {role: control-plane, image: "kindest/node:v1.34.0"}
  - {role: worker, image: "kindest/node:v1.34.0"}
  - {role: worker, image: "kindest/node:v1.34.0"}
