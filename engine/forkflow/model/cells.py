"""Tells a notebook cell that is run again from a name that is declared twice."""

import inspect
from types import CodeType
from typing import NamedTuple


class CellStatement(NamedTuple):
    """The top-level statement of a notebook or prompt that is being run."""

    code: CodeType
    line: int


def running_statement() -> CellStatement | None:
    """None when a file is being run or imported."""
    frame = inspect.currentframe()
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    if frame is None or ("__file__" in frame.f_globals and "get_ipython" not in frame.f_globals):
        return None
    return CellStatement(frame.f_code, frame.f_lineno)


def is_run_again(earlier: CellStatement | None, now: CellStatement | None) -> bool:
    """A cell's file name follows its text. So within one text, a new run is new code for the same line."""
    if earlier is None or now is None:
        return False
    is_same_text = earlier.code.co_filename == now.code.co_filename
    return not is_same_text or (earlier.code is not now.code and earlier.line == now.line)
