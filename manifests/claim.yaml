apiVersion: $version
kind: ResourceClaim
metadata:
  name: $name
spec:
  devices:
    requests:
      - name: accelerator
        exactly:
          deviceClassName: $device_class
          allocationMode: ExactCount
          count: $count
          selectors: $selectors
