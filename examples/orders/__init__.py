"""An order service on FastAPI, with its worker in the same process. Run it with `make orders`."""
