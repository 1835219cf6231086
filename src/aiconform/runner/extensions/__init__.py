"""Loads a vendor's own checks and providers, from the folders that the config names under `extensions`."""
