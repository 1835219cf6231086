"""Checks of how accelerators are offered: DRA, drivers, sharing, partitions and composable devices."""
