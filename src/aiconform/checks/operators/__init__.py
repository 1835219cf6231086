"""Checks of AI operators and their custom resources."""
