"""When a failed step is tried again."""

import inspect
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from random import Random
from typing import Any

from forkflow.errors import DefinitionError, ForkflowError, InvalidArgument, NonRetryableError, is_or_holds
from forkflow.limits import Duration, check_integer, seconds
from forkflow.log import logger, without_messages

_USUAL_ATTEMPTS = 3


class RetryAfter(ForkflowError):
    """Raise this in a step to fail the attempt, and have the next one begin after `seconds`.

    It uses up an attempt. A step with no `retry=` gets three in all.
    """

    def __init__(self, seconds: Duration) -> None:
        self.seconds = _not_in_the_past(seconds)
        super().__init__(f"The step asked to be tried again after {self.seconds:g} seconds.")


@dataclass(frozen=True)
class Retry:
    """How often a step is attempted, and how long it pauses in between.

    Args:
        attempts: How many in all. The default is 3.
        delay: The first pause.
        backoff: Each pause is this many times the last.
        max_delay: The longest pause, unless `RetryAfter` asks for more.
        non_retryable: Exception classes that end the attempts.
        when: Is given the error, and says whether to try again. It isn't asked about `RetryAfter`.
        jitter: From 0 to 1. A pause is shorter by up to this share of it, and one from `RetryAfter` is longer.
    """

    attempts: int = _USUAL_ATTEMPTS
    _: KW_ONLY
    delay: Duration = 0.5
    backoff: float = 2.0
    max_delay: Duration = 3600.0
    non_retryable: type[Exception] | tuple[type[Exception], ...] = ()
    when: Callable[[Any], object] | None = None
    jitter: float = 0.0

    def __post_init__(self) -> None:
        check_integer("Retry's attempts", self.attempts)
        if not isinstance(self.backoff, int | float) or not self.backoff >= 1:
            raise InvalidArgument(f"Retry's backoff must be a number of at least 1, not {self.backoff!r}.")
        classes = self.non_retryable if isinstance(self.non_retryable, tuple) else (self.non_retryable,)
        if not all(isinstance(each, type) and issubclass(each, Exception) for each in classes):
            raise InvalidArgument("Retry's non_retryable must be an exception class or a tuple of them.")
        when = self.when
        if when is not None and (not callable(when) or isinstance(when, type) or inspect.iscoroutinefunction(when)):
            raise InvalidArgument("Retry's when must be a plain function of the error: lambda error: error.code == 429")
        if not isinstance(self.jitter, int | float) or not 0 <= self.jitter <= 1:
            raise InvalidArgument(f"Retry's jitter is a share of the pause, from 0 to 1, not {self.jitter!r}.")
        self._backed_off(1)

    def allows_another(self, attempt: int, error: BaseException) -> bool:
        is_asked_for = is_or_holds(error, RetryAfter)
        attempts = _USUAL_ATTEMPTS if is_asked_for and self is NO_RETRY else self.attempts
        if attempt >= attempts or is_or_holds(error, (NonRetryableError, DefinitionError, self.non_retryable)):
            return False
        try:
            return is_asked_for or self.when is None or bool(self.when(error))
        except Exception as fault:  # the step's own error matters more
            logger().error("Retry's when failed, so the step isn't tried again", exception=without_messages(fault))
            return False

    def pause_after(self, attempt: int, error: BaseException | None = None, seed: str = "") -> float:
        """The same `seed` gives the same jitter, so a restart doesn't move the next attempt."""
        share = self.jitter and self.jitter * Random(seed).random()
        if asked := _asked_for(error):
            return max(asked) * (1 + share)
        return self._backed_off(attempt) * (1 - share)

    def _backed_off(self, attempt: int) -> float:
        first = seconds("Retry's delay", self.delay, zero=True)
        longest = max(first, seconds("Retry's max_delay", self.max_delay, zero=True))
        try:
            return min(first * float(self.backoff) ** (attempt - 1), longest)
        except OverflowError:
            return longest if first else 0.0


def _asked_for(error: BaseException | None) -> list[float]:
    if isinstance(error, BaseExceptionGroup):
        return [pause for member in error.exceptions for pause in _asked_for(member)]
    return [error.seconds] if isinstance(error, RetryAfter) else []


def _not_in_the_past(delay: Duration) -> float:
    """A delay that is worked out from a date may have passed."""
    amount = delay.total_seconds() if isinstance(delay, timedelta) else delay
    return seconds("RetryAfter's delay", 0 if isinstance(amount, int | float) and amount < 0 else delay, zero=True)


NO_RETRY = Retry(attempts=1)
