"""`forkflow keys`."""

from forkflow_console.commands import RUN, family

keys = family("keys", "Make the keys that encrypt secrets.", RUN, 8)


@keys.command
def new() -> None:
    """Print a random key for FORKFLOW_KEYS. It is saved nowhere."""
    import forkflow

    print(forkflow.new_key())
