"""The client: start workflows, look at them, cancel them and fork them."""
