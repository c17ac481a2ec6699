"""`forkflow completion`."""

from typing import Annotated, Literal

from cyclopts import Parameter

from forkflow_console.commands import RUN, cli


@cli.command(group=RUN)
def completion(shell: Annotated[Literal["bash", "zsh", "fish"], Parameter(help="Your shell.")], /) -> None:
    """Print the script that completes commands and flags.

    For bash, add `eval "$(forkflow completion bash)"` to `~/.bashrc`.
    """
    print(cli.generate_completion(shell=shell))
