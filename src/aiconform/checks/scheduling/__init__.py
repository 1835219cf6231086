"""Checks of gang scheduling, node autoscaling and pod autoscaling."""
