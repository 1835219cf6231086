"""Checks of gateways, inference routing and secondary network interfaces."""
