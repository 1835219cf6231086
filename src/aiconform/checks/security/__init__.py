"""Checks of isolation: which containers can open an accelerator, and what a sandboxed pod can see."""
