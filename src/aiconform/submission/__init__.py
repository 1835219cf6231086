"""Writes a CNCF conformance submission from a report, and checks one by the rules of the CNCF's validator."""
