"""What each requirement does, by area."""
