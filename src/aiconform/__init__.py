"""Judges a live Kubernetes cluster against the CNCF AI Conformance requirements."""

from aiconform import _deprecation

_deprecation.install()
