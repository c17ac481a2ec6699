"""`forkflow keys`."""

from forkflow_console.commands import RUN, family
from forkflow_console.exits import Exit
from forkflow_console.options import DEFAULT_SCHEMA, Json, Schema, Url

keys = family("keys", "Make and rotate the keys that encrypt secrets.", RUN, 8)


@keys.command
def new() -> None:
    """Print a random key for FORKFLOW_KEYS. It is saved nowhere."""
    import forkflow

    print(forkflow.new_key())


@keys.command
async def rotate(*, json: Json = False, url: Url = None, schema: Schema = DEFAULT_SCHEMA) -> Exit:
    """Encrypt every stored value anew with the first key in FORKFLOW_KEYS."""
    from forkflow_console.terminal.session import open_session

    async with open_session(url, schema, json) as session:
        rotated = await session.client.rotate_keys()
        advice = (
            f"No key opens {rotated.unreadable:,} more. Add their key to FORKFLOW_KEYS, and run this again."
            if rotated.unreadable
            else "Run this again, and retire the other keys once it finds none."
            if rotated.rewritten
            else "No stored value needs the other keys."
        )
        session.show(rotated, lambda: session.out.say(f"Values encrypted anew: {rotated.rewritten:,}. {advice}"))
        return Exit.FAILED if rotated.unreadable else Exit.OK
