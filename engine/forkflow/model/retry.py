"""When a failed step is tried again."""

from dataclasses import KW_ONLY, dataclass

from forkflow.errors import DefinitionError, InvalidArgument, NonRetryableError, is_or_holds
from forkflow.limits import Duration, check_integer, seconds


@dataclass(frozen=True)
class Retry:
    """Up to `attempts` in all. The first pause is `delay`, and each is `backoff` times the last."""

    attempts: int = 3
    _: KW_ONLY
    delay: Duration = 0.5
    backoff: float = 2.0
    max_delay: Duration = 3600.0
    non_retryable: type[Exception] | tuple[type[Exception], ...] = ()

    def __post_init__(self) -> None:
        check_integer("Retry's attempts", self.attempts)
        if not isinstance(self.backoff, int | float) or not self.backoff >= 1:
            raise InvalidArgument(f"Retry's backoff must be a number of at least 1, not {self.backoff!r}.")
        classes = self.non_retryable if isinstance(self.non_retryable, tuple) else (self.non_retryable,)
        if not all(isinstance(each, type) and issubclass(each, Exception) for each in classes):
            raise InvalidArgument("Retry's non_retryable must be an exception class or a tuple of them.")
        self.pause_after(1)

    def allows_another(self, attempt: int, error: BaseException) -> bool:
        return attempt < self.attempts and not is_or_holds(
            error, (NonRetryableError, DefinitionError, self.non_retryable)
        )

    def pause_after(self, attempt: int) -> float:
        first = seconds("Retry's delay", self.delay, zero=True)
        longest = max(first, seconds("Retry's max_delay", self.max_delay, zero=True))
        try:
            return min(first * float(self.backoff) ** (attempt - 1), longest)
        except OverflowError:
            return longest if first else 0.0


NO_RETRY = Retry(attempts=1)
