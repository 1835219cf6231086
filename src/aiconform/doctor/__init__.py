"""Looks at a cluster without changing it, and says what a run would meet there."""
