"""A month of billing goes wrong in two ways, and is recovered. Run it with `make demo`."""
