# The built-in accelerator metrics exporters. The keys are those of an entry under `exporters` in the config.
# `pod` is a regex, searched for in the "namespace/name" of each pod on an accelerator node.
# Where several metrics are listed, the first one that a device reports is used.
- name: dcgm
  accelerator: nvidia
  pod: dcgm-exporter
  port: 9400
  nodeLabels: {kubernetes.azure.com/dcgm-exporter: enabled} # a systemd service on AKS's managed GPU pools
  hostPort: 19400
  identity: [UUID, GPU_I_ID] # MIG devices share their GPU's UUID
  # Each old name is followed by its new name in dcgm-exporter 4.9. A custom counters file can keep the old names.
  utilisation:
    DCGM_FI_DEV_GPU_UTIL: percent
    DCGM_FI_DEV_GPU_UTIL_RATIO: ratioOrPercent # before DCGM 4.7, this was an alias of the percentage
    DCGM_FI_PROF_GR_ENGINE_ACTIVE: ratio
    DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO: ratio
  memory: {DCGM_FI_DEV_FB_USED: MiB, DCGM_FI_DEV_FB_USED_BYTES: bytes}
  temperature: [DCGM_FI_DEV_GPU_TEMP, DCGM_FI_DEV_GPU_TEMP_CELSIUS]
  power: [DCGM_FI_DEV_POWER_USAGE, DCGM_FI_DEV_BOARD_POWER_WATTS]
  interconnect:
    - DCGM_FI_PROF_PCIE_TX_BYTES
    - DCGM_FI_PROF_PCIE_TX_BYTES_PER_SECOND
    - DCGM_FI_DEV_NVLINK_BANDWIDTH_TOTAL
    - DCGM_FI_DEV_NVLINK_THROUGHPUT_BYTES_PER_SECOND
    - DCGM_FI_PROF_NVLINK_TX_BYTES
- name: gke-gpu # GKE's device plugin
  accelerator: nvidia
  pod: /nvidia-gpu-device-plugin-(small|medium|large)-
  podWithPort: /nvidia-gpu-device-plugin # other platforms give this name to NVIDIA's plugin, which serves no metrics
  port: 2112
  identity: [accelerator_id]
  utilisation: {duty_cycle_gpu_node: percent}
  memory: {memory_used_gpu_node: bytes}
- name: amd
  accelerator: amd
  pod: '^(?!kube-amd-network/).*amd.*metrics-exporter' # the exporter for AMD's network cards has the same name
  port: 5000
  prefix: '(\w+_)?' # the prefix is chosen at installation
  identity: [gpu_id, gpu_partition_id, GPU_UUID]
  # Only a GPU's first partition has gpu_gfx_activity.
  utilisation: {gpu_gfx_activity: percent, gpu_gfx_busy_instantaneous: percent, gpu_usage: percent}
  memory: {gpu_used_vram: MiB}
  temperature: [gpu_junction_temperature, gpu_edge_temperature]
  power: [gpu_power_usage, gpu_package_power, gpu_average_package_power]
  interconnect: [pcie_bandwidth, gpu_xgmi_link_tx]
- name: intel-xpumd # XPU Manager 2
  accelerator: intel
  pod: /.*xpumd
  port: 8080
  identity: [pci_bdf]
  utilisation: {hw_gpu_utilization_ratio: ratio}
  memory: {hw_memory_usage_bytes: bytes}
  temperature: [hw_temperature_celsius]
  power: [hw_power_watts]
  interconnect: [hw_gpu_io_bytes_total]
- name: intel-xpum
  accelerator: intel
  pod: /.*xpu-?manager
  port: 29999
  identity: [uuid]
  utilisation: {xpum_engine_ratio: ratio, xpum_engine_group_ratio: ratio}
  memory: {xpum_memory_used_bytes: bytes}
  temperature: [xpum_temperature_celsius]
  power: [xpum_power_watts]
  interconnect: [xpum_pcie_write_bytes_total, xpum_fabric_tx_bytes_total]
- name: gaudi
  accelerator: gaudi
  pod: habana.*metric-exporter|/metric-exporter-ds-
  port: 41611
  identity: [UUID]
  utilisation: {habanalabs_utilization: percent}
  memory: {habanalabs_memory_used_bytes: bytes}
  temperature: [habanalabs_temperature_onchip]
  power: [habanalabs_power_mW]
  interconnect: [habanalabs_pcie_transmit_throughput, habanalabs_pcie_tx]
- name: neuron
  accelerator: neuron
  pod: neuron-monitor
  port: 8000
  onlyInUse: true
  identity: [neuroncore]
  utilisation: {neuroncore_utilization_ratio: ratio}
  memory: {neuroncore_memory_usage_tensors: bytes, neuroncore_memory_usage_model_code: bytes}
- name: tpu
  accelerator: tpu
  pod: tpu-device-plugin
  port: 2112
  onlyInUse: true
  identity: [accelerator_id]
  utilisation: {duty_cycle: percent}
  memory: {memory_used: bytes}
- name: ascend
  accelerator: ascend
  pod: npu-exporter
  port: 8082
  identity: [id]
  utilisation: {npu_chip_info_utilization: percent}
  memory: {npu_chip_info_hbm_used_memory: MiB, npu_chip_info_used_memory: MiB}
  temperature: [npu_chip_info_temperature]
  power: [npu_chip_info_power]
  interconnect: [npu_chip_info_bandwidth_tx]
