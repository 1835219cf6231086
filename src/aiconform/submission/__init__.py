"""A submission to the CNCF: writing one from a report, and checking one by the rules of the CNCF's validator."""
