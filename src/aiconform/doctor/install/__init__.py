"""Works out and prints the script of `aiconform doctor --print-install`. Nothing here changes a cluster."""
