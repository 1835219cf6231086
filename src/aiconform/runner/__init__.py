"""Selects requirements, runs their scenarios under pytest, and turns the results into verdicts."""
