"""A Django site that welcomes each new account with a workflow. Run it with `make signups`."""
