"""Pure functions from the result model to files that people and programs read."""
