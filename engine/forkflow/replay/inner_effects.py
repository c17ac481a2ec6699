"""The `once` steps that one attempt of another has called. They have no entries, so the outer one answers for them."""

from forkflow.errors import NotApplied


class InnerEffects:
    def __init__(self) -> None:
        self._not_failed: set[object] = set()  # those that have returned, or are under way
        self._has_doubt = False

    def begin(self) -> object:
        self._not_failed.add(token := object())
        return token

    def fail(self, token: object, *, is_in_doubt: bool) -> None:
        if is_in_doubt:
            self._has_doubt = True
        self._not_failed.discard(token)

    def leave_doubt(self, error: BaseException, not_applied: tuple[type[BaseException], ...] = ()) -> bool:
        """Whether part of the outer step's work may have happened, now that it has raised `error`."""
        return bool(self._not_failed) or (self._has_doubt and not isinstance(error, (NotApplied, *not_applied)))
