"""Chooses the version that a fork runs on."""

import warnings
from collections.abc import Iterable

from forkflow.errors import NoLiveWorkerWarning, suggest
from forkflow.model.refusals import ambiguous_version
from forkflow.store.queries.fork import live_versions
from forkflow.store.query import Store


class Versions:
    """The versions of each workflow that have a live worker."""

    def __init__(self, live: dict[str, list[str]]) -> None:
        self._live = live

    @classmethod
    async def now(cls, store: Store) -> "Versions":
        return cls({row.workflow: row.versions for row in await live_versions(store)})

    def choose(self, workflow: str, source_version: str, asked: str | None) -> str:
        live = self._live.get(workflow, [])
        if asked is not None:
            return asked
        if not live or not source_version or source_version in live:
            return source_version
        if len(live) == 1:
            return live[0]
        raise ambiguous_version(workflow, source_version, live)

    def warnings(self, targets: Iterable[tuple[str, str]]) -> list[str]:
        return [warning for target in sorted(set(targets)) for warning in self.warn_of(*target)]

    def warn_of(self, workflow: str, version: str) -> list[str]:
        live = self._live.get(workflow, [])
        if version in live or (live and not version):
            return []
        return [
            f"No live worker runs {workflow!r}{f' on version {version!r}' if version else ''}, so its forks wait "
            f"until one starts. Live versions: {', '.join(live) or 'none'}."
        ]

    def unknown(self, workflows: Iterable[str]) -> list[str]:
        """For a filter that selected nothing, perhaps because of a typo."""
        return [
            f"Nothing was selected, and no live worker has a workflow named {name!r}. {suggest(name, self._live)}"
            for name in workflows
            if self._live and name not in self._live
        ]


def warn(messages: Iterable[str]) -> None:
    for message in messages:
        warnings.warn(message, NoLiveWorkerWarning, stacklevel=4)
