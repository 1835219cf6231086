# Accelerator metrics exporters. `pod` is searched for in "namespace/name" of each pod on an accelerator node.
# In each list, the first metric that a device has is the one that counts.
- name: dcgm
  pod: dcgm-exporter
  port: 9400
  identity: [UUID, GPU_I_ID] # MIG devices share their GPU's UUID
  utilisation: {DCGM_FI_DEV_GPU_UTIL: percent, DCGM_FI_PROF_GR_ENGINE_ACTIVE: ratio}
  memory: {DCGM_FI_DEV_FB_USED: MiB}
  temperature: [DCGM_FI_DEV_GPU_TEMP]
  power: [DCGM_FI_DEV_POWER_USAGE]
  interconnect: [DCGM_FI_PROF_PCIE_TX_BYTES, DCGM_FI_PROF_NVLINK_TX_BYTES, DCGM_FI_DEV_NVLINK_BANDWIDTH_TOTAL]
- name: amd
  pod: amd.*metrics-exporter
  port: 5000
  prefix: '(\w+_)?' # the installer's choice
  identity: [gpu_id, gpu_partition_id, GPU_UUID]
  utilisation: {gpu_gfx_activity: percent, gpu_usage: percent}
  memory: {gpu_used_vram: MiB}
  temperature: [gpu_junction_temperature, gpu_edge_temperature]
  power: [gpu_power_usage]
  interconnect: [pcie_bandwidth]
- name: intel-xpum
  pod: xpum|xpu-manager
  port: 29999
  identity: [uuid, hw_id]
  utilisation: {xpum_engine_ratio: ratio, hw_gpu_utilization_ratio: ratio}
  memory: {xpum_memory_used_bytes: bytes, hw_memory_usage_bytes: bytes}
  temperature: [xpum_temperature_celsius, hw_temperature_celsius]
  power: [xpum_power_watts, hw_power_watts]
- name: neuron
  pod: neuron-monitor
  port: 8000
  onlyInUse: true
  identity: [neuroncore]
  utilisation: {neuroncore_utilization_ratio: ratio}
  memory: {neuroncore_memory_usage_tensors: bytes, neuroncore_memory_usage_model_code: bytes}
- name: tpu
  pod: tpu-device-plugin
  port: 2112
  onlyInUse: true
  identity: [accelerator_id]
  utilisation: {duty_cycle: percent}
  memory: {memory_used: bytes}
- name: ascend
  pod: npu-exporter
  port: 8082
  identity: [id]
  utilisation: {npu_chip_info_utilization: percent}
  memory: {npu_chip_info_hbm_used_memory: MiB, npu_chip_info_used_memory: MiB}
  temperature: [npu_chip_info_temperature]
  power: [npu_chip_info_power]
  interconnect: [npu_chip_info_bandwidth_tx]
