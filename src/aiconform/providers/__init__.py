"""What the suite knows of the things that it judges: accelerators, gateways, add-ons and the pods that probe them."""
