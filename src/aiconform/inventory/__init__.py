"""Finds the nodes' accelerators, and how each is advertised to pods. Nothing here changes the cluster."""
