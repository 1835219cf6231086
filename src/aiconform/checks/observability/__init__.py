"""Checks of metrics and monitoring."""
