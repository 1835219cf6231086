# Where a cluster says which model an accelerator is. In each list, the first one that is set applies.

# Attributes of a DRA device.
attributes: [productName, model, product, deviceName]

# Node labels, by accelerator profile.
labels:
  nvidia:
    - nvidia.com/gpu.product
    - cloud.google.com/gke-accelerator
    - karpenter.k8s.aws/instance-gpu-name
    - eks.amazonaws.com/instance-gpu-name
  amd: [amd.com/gpu.product-name, beta.amd.com/gpu.product-name]
  gaudi: [habana.ai/product.name]
  intel: [gpu.intel.com/product]
  tpu: [cloud.google.com/gke-tpu-accelerator]
