"""A real multi-node Kubernetes cluster on one Linux machine. Only its accelerators are simulated."""
