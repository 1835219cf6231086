apiVersion: $version
kind: ResourceFlavor
metadata:
  name: flavor
