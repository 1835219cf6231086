"""What the suite knows of the things that it judges: accelerators, DRA and gateways."""
