"""The Kubernetes API client and its helpers. No other package sends requests to the API server."""
