"""Running the suite in a pod: as a Job of our own, or as a Sonobuoy plugin."""
