# One backend of route-rule.yaml.
group: ""
kind: Service
name: $name
port: $port
weight: $weight
