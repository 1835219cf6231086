"""Gateway controllers."""
