"""Pods that run the probe program, which is in manifests/probe."""
