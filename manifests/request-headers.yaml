# The config's request headers, by name. A value may be a credential, so it stays out of the probe's pod spec.
apiVersion: v1
kind: Secret
metadata: {name: headers}
stringData: $headers
