# It sets no Pod Security level: a gateway controller may put its own proxy here, which need not be `restricted`.
apiVersion: v1
kind: Namespace
metadata:
  name: $name
