"""Makes a form that is sent twice, as by a double click, act once."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from starlette.responses import Response

from forkflow_console.dashboard.visit import Visit

_REMEMBERED = 1000


@dataclass
class _Submission:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    led_to: str | None = None


class Repeats:
    """Each form has a random `once` field. A repeat waits for the first, and goes where that went."""

    def __init__(self) -> None:
        self._submissions: dict[int, _Submission] = {}

    async def act_once(self, visit: Visit, act: Callable[[Visit], Awaitable[Response]]) -> Response:
        if "once" not in dict(visit.form):
            return await act(visit)
        submission = self._submissions.setdefault(hash((visit.here(), visit.upload, *visit.form)), _Submission())
        if len(self._submissions) > _REMEMBERED:
            del self._submissions[next(iter(self._submissions))]
        async with submission.lock:
            if submission.led_to:
                return visit.redirect(submission.led_to)
            response = await act(visit)
            submission.led_to = response.headers.get("location")
            return response
