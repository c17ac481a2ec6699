"""One seed: its program, its faults and its provider."""

import asyncio
from random import Random

import forkflow
from tests.edits.programs import Author
from tests.edits.provider import Provider

_FAULTS = (
    "declined",
    "declined",
    "timeout before",
    "timeout after",
    "slip after",
    "crash before",
    "crash after",
    "slow",
)
_TAKE_AWAY = """
    WITH taken AS (
        UPDATE forkflow.run SET status = 'PENDING', worker = NULL, token = NULL WHERE id = $1 AND status = 'RUNNING'
    )
    SELECT pg_notify('forkflow', 'work')
"""


class Case:
    def __init__(self, seed, pool):
        self.seed, self.random, self.pool = seed, Random(seed), pool
        self.author = Author(self.random, is_careful=seed % 3 == 0)
        self.provider = Provider()
        self.story = []  # for the report
        self.failures = 0  # of steps, that the workflow saw
        self._faults = {}
        self.add_faults(self.random.randint(1, 3))

    def add_faults(self, count):
        code = self.author.code
        places = [node.label for node in code.nodes() if node.form in ("plain", "loop")]
        places += [charge.item for charge in code.charges()]
        for place in self.random.choices(places, k=count) if places else ():
            self._faults[place] = self.random.choice(_FAULTS)

    def take_fault(self, place):
        """Each strikes once."""
        if fault := self._faults.pop(place, None):
            self.story.append(f"{fault} at {place}")
        return fault

    def node(self, label):
        """A child or a step that the code no longer calls is still there for those that have started."""
        return next(node for code in reversed(self.author.releases) for node in code.nodes() if node.label == label)

    async def crash(self):
        """The workflow is taken from its worker, as in a deploy, and may come back to edited code."""
        if self.random.random() < 0.5:
            self.author.edit(keeps_version=True)
            self.story.append(f"deployed {self.author.edits[-1]}")
        await self.pool.execute(_TAKE_AWAY, forkflow.current().workflow_id)
        raise asyncio.CancelledError
