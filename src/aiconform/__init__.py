"""Judges a live Kubernetes cluster against the CNCF AI Conformance requirements."""
