"""Reading and writing the files that a command is given."""

import sys
from pathlib import Path

from portal.client.errors import BadInput

# Of a multipart form: its name, and a value or a file's name and content.
Part = tuple[str, bytes | tuple[str, bytes]]


def content_of(path: Path, most_bytes: int) -> bytes:
    """Reads a file, or standard input for a dash. It reads one byte more than is allowed, so that
    the caller can tell a file that is too large."""
    try:
        with sys.stdin.buffer if str(path) == "-" else path.open("rb") as stream:
            return stream.read(most_bytes + 1)
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.") from None


def write_file(path: Path, content: bytes) -> None:
    try:
        path.write_bytes(content)
    except OSError as error:
        raise BadInput(f"Cannot write {path}: {error.strerror}.") from None
