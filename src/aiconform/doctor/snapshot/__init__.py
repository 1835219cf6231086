"""Stores what the doctor read from a cluster, and answers its reads from that file."""
