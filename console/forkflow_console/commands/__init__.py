"""One module for each command, or family of commands. Every module here is imported, so adding one is enough:

    from forkflow_console.commands import INSPECT, cli
    from forkflow_console.options import DEFAULT_SCHEMA, Schema, Url

    @cli.command(group=INSPECT)
    async def example(id: str, /, *, url: Url = None, schema: Schema = DEFAULT_SCHEMA) -> int:
        '''The first line shows in --help.'''
        import forkflow

A command may be plain or async, and may return an exit code. A ForkflowError becomes a message and an exit code.
Import `forkflow`, Rich and other libraries inside the function, so that --help starts without them.
"""

from importlib.metadata import version

from cyclopts import App, Group, Parameter

cli = App(
    name="forkflow",
    help="Durable workflows on PostgreSQL that you can fork from any step.",
    version=lambda: version("forkflow"),
    default_parameter=Parameter(negative=()),
)

INSPECT = Group("Look", sort_key=1)
RECOVER = Group("Recover", sort_key=2)
MANAGE = Group("Manage", sort_key=3)
RUN = Group("Run and set up", sort_key=4)
