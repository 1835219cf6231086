# DRA drivers whose devices are not accelerators. A cluster that has only these has no accelerator to claim.
- compute-domain.nvidia.com # channels for multi-node NVLink, often beside NVIDIA's device plugin
- dra.cpu
- dra.net
- sriovnetwork.k8snetworkplumbingwg.io
