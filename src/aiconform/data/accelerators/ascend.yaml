name: ascend
resources: [huawei.com/Ascend910, huawei.com/Ascend310, huawei.com/Ascend310P, huawei.com/npu]
refusal: not get valid pod # with -volcanoType=true, the plugin serves only pods that Volcano placed
dra:
  - {driver: npu.huawei.com} # no attribute is what a container reads, so what a claim was given cannot be shown
devicePaths: ["/dev/davinci[0-9]*"] # davinci_manager is no one device
identity: pci
allDevicesEnv: {ASCEND_VISIBLE_DEVICES: "0"} # the runtime takes only numbers, and one device shows a leak
taints: [huawei.com/Ascend910, huawei.com/Ascend310, huawei.com/Ascend310P]
