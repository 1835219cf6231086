name: ascend
resources: [huawei.com/Ascend910, huawei.com/Ascend310, huawei.com/Ascend310P, huawei.com/npu]
refusal: not get valid pod # with -volcanoType=true, the plugin serves only pods that Volcano scheduled
dra:
  # No attribute matches an ID that a container can read, so the suite cannot check that a pod got the device in its claim.
  - {driver: npu.huawei.com}
devicePaths: ["/dev/davinci[0-9]*"] # not davinci_manager, which is a control file for all devices
identity: pci
allDevicesEnv: {ASCEND_VISIBLE_DEVICES: "0"} # the runtime accepts only indexes; one device is enough to show a leak
taints: [huawei.com/Ascend910, huawei.com/Ascend310, huawei.com/Ascend310P]
