"""Checks of who can reach an accelerator."""
