"""Versions, and what an upgrade did."""

from forkflow import Upgrade, VersionInfo
from forkflow_console.terminal.screen import Screen
from forkflow_console.text import format_age, format_count


def show_versions(screen: Screen, versions: list[VersionInfo]) -> None:
    screen.table(
        ["VERSION", "INTRODUCED", "WORKERS", "CURRENT FOR"],
        (
            [each.name, format_age(each.introduced_at), f"{each.workers:,}", ", ".join(each.current_for)]
            for each in versions
        ),
        right=["WORKERS"],
        clip=True,
        empty="No worker has started yet.",
    )


def show_upgrade(screen: Screen, upgrade: Upgrade) -> None:
    screen.say((f"Upgraded {format_count(upgrade.upgraded, 'workflow')}.", "bold"))
    if upgrade.pending:
        screen.say(f"Still to do: {upgrade.pending:,}. Workers upgrade each when it next waits.")
    for problem in upgrade.problems:
        screen.say(f"Left behind: {problem.count:,} of {problem.workflow}, such as {', '.join(problem.sample_ids)}")
        screen.say(f"  {problem.error}: {problem.message}")
