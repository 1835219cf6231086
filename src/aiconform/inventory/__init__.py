"""The nodes, their physical devices, and the ways in which each is offered. Nothing here changes the cluster."""
