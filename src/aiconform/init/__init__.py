"""`aiconform init`: finds out what a config for a cluster must say, and writes it."""
