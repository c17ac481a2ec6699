"""The file of histories: JSON lines with a header, a line for each workflow, and a seal over all that."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

import orjson

from forkflow.errors import ForkflowError
from forkflow.model.checkpoint import Checkpoint
from forkflow.model.recording import Recording

FORMAT_VERSION = 2

_HEADER_START = b'{"format":"forkflow-histories","version":'
_HEADER, _HEADER_OF_FORMAT_1 = (b"%s%d}\n" % (_HEADER_START, version) for version in (FORMAT_VERSION, 1))
_SEAL_START = b'{"sha256":'


class HistoryFileError(ForkflowError):
    """A file of histories can't be written or read, or is damaged or empty."""


@contextmanager
def writing(path: Path) -> Iterator[Callable[[Recording], None]]:
    """The file appears whole or not at all, and only its owner may read it."""
    seal = sha256()

    def write(line: bytes) -> None:
        seal.update(line)
        file.write(line)

    with _explaining("write", path):
        _refuse_to_replace_others(path)
        target = Path(os.path.realpath(path))
        with TemporaryDirectory(prefix=".forkflow-export-", dir=target.parent) as folder:
            draft = Path(folder, "draft")
            draft.touch(mode=0o600)
            with draft.open("wb") as file:
                write(_HEADER)
                yield lambda recording: write(orjson.dumps(recording, default=Checkpoint._asdict) + b"\n")
                file.write(_seal_line(seal.hexdigest()))
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)


def read(path: Path) -> Iterator[Recording]:
    """One at a time, once the whole file has proved sound."""
    from pydantic import TypeAdapter  # slow to import

    recordings = TypeAdapter(Recording)
    with _explaining("read", path), path.open("rb") as file:
        header = _read_header(path, file)
        count = _count_sound_histories(path, file, header)
        file.seek(len(header))
        for number, line in enumerate(islice(file, count), 2):
            try:
                yield recordings.validate_json(line if header == _HEADER else _from_format_1(line))
            except (ValueError, LookupError, TypeError, AttributeError):  # whose message would quote users' data
                raise _damaged(path, f"line {number} isn't a history") from None


def _from_format_1(line: bytes) -> bytes:
    history = orjson.loads(line)
    _, beyond_cut = orjson.loads(history.pop("heritage") or "[[], []]")
    seqs = {seq for seq, _ in beyond_cut}
    for row in history["checkpoints"]:
        row["seq"], row["task"], row["spawn_id"] = row.pop("position"), row.pop("branch"), row.pop("place")
        row["is_beyond_cut"] = row["seq"] in seqs
        del row["makes_good"]
    return orjson.dumps(history)


def _count_sound_histories(path: Path, file: IO[bytes], header: bytes) -> int:
    seal = sha256(header)
    for count, line in enumerate(file):
        if line.startswith(_SEAL_START):
            if line != _seal_line(seal.hexdigest()) or file.read(1):
                raise _damaged(path, "it has changed since it was written")
            if not count:
                raise HistoryFileError(f"{path} holds no histories, so there is nothing to check.")
            return count
        seal.update(line)
    raise _damaged(path, "its end is missing")


def _seal_line(digest: str) -> bytes:
    return b'%s"%s"}\n' % (_SEAL_START, digest.encode())


def _read_header(path: Path, file: IO[bytes]) -> bytes:
    header = file.readline(len(_HEADER) + 10)
    if not header:
        raise HistoryFileError(f"{path} is empty, so there is nothing to check. Write it with `forkflow export`.")
    if not header.startswith(_HEADER_START):
        raise HistoryFileError(f"{path} isn't a file of histories. Write one with `forkflow export`.")
    if header not in (_HEADER, _HEADER_OF_FORMAT_1):
        raise HistoryFileError(
            f"{path} isn't in format {FORMAT_VERSION}, which this Forkflow reads. Export it again with this Forkflow."
        )
    return header


def _refuse_to_replace_others(path: Path) -> None:
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(_HEADER_START)) in (b"", _HEADER_START):
                return
    if path.exists():
        raise HistoryFileError(f"{path} exists and isn't a file of histories, so it stays. Choose another path.")


def _damaged(path: Path, how: str) -> HistoryFileError:
    return HistoryFileError(f"{path} is damaged: {how}. Export it again.")


@contextmanager
def _explaining(action: str, path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise HistoryFileError(f"Can't {action} {path}: {error.strerror or error}.") from None
