apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication:
  anonymous: {enabled: false}
  x509: {clientCAFile: $ca}
cgroupDriver: cgroupfs
failSwapOn: false
clusterDNS: [$dns]
clusterDomain: cluster.local
resolvConf: ""
makeIPTablesUtilChains: false
volumePluginDir: /var/lib/kubelet/volume-plugins # the default is under the host's /usr
featureGates:
  KubeletInUserNamespace: true # tolerates limits that it cannot raise
# The disk and memory are the host's, and images cannot be pulled again.
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: "0%", nodefs.available: "0%", nodefs.inodesFree: "0%", imagefs.available: "0%"}
nodeStatusUpdateFrequency: 1s
nodeStatusReportFrequency: 5m # or it follows the line above, and an unchanged status is written every second
