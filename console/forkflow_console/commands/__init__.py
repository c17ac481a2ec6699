"""One module for each command, or family of commands. Every module here is imported, so adding one is enough:

    from forkflow_console.commands import INSPECT, cli
    from forkflow_console.options import DEFAULT_SCHEMA, Schema, Url

    @cli.command(group=INSPECT)
    async def example(id: str, /, *, url: Url = None, schema: Schema = DEFAULT_SCHEMA) -> int:
        '''The first line shows in --help.'''
        import forkflow

A command may be plain or async, and may return an `Exit`. A ForkflowError becomes a message and an exit code.
Import `forkflow`, Rich and other libraries inside the function, so that --help starts without them.
"""

from importlib.metadata import version

from cyclopts import App, Group, Parameter

cli = App(
    name="forkflow",
    help="Durable workflows on PostgreSQL that you can fork from any step.",
    version=lambda: version("forkflow"),
    default_parameter=Parameter(negative=(), json_list=False),
    result_action="return_value",
    print_error=False,
    exit_on_error=False,
    suppress_keyboard_interrupt=False,
)

INSPECT = Group("Look", sort_key=1)
RECOVER = Group("Recover", sort_key=2)
MANAGE = Group("Manage", sort_key=3)
RUN = Group("Run and set up", sort_key=4)

cli["--help"].group = cli["--version"].group = Group("Options", sort_key=5)


def family(name: str, help: str, group: Group, place: int) -> App:
    """A command that has commands of its own."""
    commands = App(name=name, help=help, group=group, sort_key=place, version_flags=())
    cli.command(commands)
    return commands
