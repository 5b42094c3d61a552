"""Telling a file's format, and handing it to its reader."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.spec import values
from benchmarks.spec.files import csv_file, json_file, xml_file, yaml_file
from benchmarks.spec.files.limits import FILE, MAX_FILE_BYTES
from benchmarks.spec.problems import quoted, refusal, refused_as
from benchmarks.spec.written_request import Given
from benchmarks.text_files import Decoded

_READERS: dict[str, Callable[[str], object]] = {
    "xml": xml_file.read,
    "yaml": yaml_file.read,
    "json": json_file.read,
    "csv": csv_file.read,
}
TOO_LARGE = f"A request file may have {MAX_FILE_BYTES // 2**20} MiB. Split it."
_FORMATS = "Send XML, YAML, JSON, CSV or xlsx."
_BY_ENDING = {"xml": "xml", "yaml": "yaml", "yml": "yaml", "json": "json"}
_BY_ENDING |= {"csv": "csv", "tsv": "csv"}
_ZIP, _OLD_OFFICE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


@dataclass(frozen=True)
class Text:
    """A file as a person could edit it. A workbook's plan is CSV, with the same row numbers."""

    text: str
    kind: str
    notes: tuple[str, ...] = ()


def read_file(content: bytes | str, name: str = "") -> Given:
    """Raises InvalidRequest if it cannot be read at all. Other problems travel with the result."""
    return read_text(text_of(content, name))


def text_of(content: bytes | str, name: str = "") -> Text:
    if len(content) > MAX_FILE_BYTES:
        raise refusal(FILE, TOO_LARGE)
    if isinstance(content, bytes) and content.startswith(_ZIP):
        from benchmarks.spec.files.workbook import plan_as_csv  # openpyxl takes a while to load

        text, notes = plan_as_csv(content)
        return Text(text, "csv", tuple(notes))
    if isinstance(content, bytes) and content.startswith(_OLD_OFFICE):
        raise refusal(FILE, "This is an old .xls file, or has a password. Save it as plain xlsx.")
    with refused_as(FILE):
        found = values.file_text(content, _FORMATS)
    kind = _BY_ENDING.get(name.rpartition(".")[2].lower()) or _kind_of(found.text)
    return Text(found.text, kind, _guessed_encoding(found))


def _guessed_encoding(found: Decoded) -> tuple[str, ...]:
    """A few letters fit several encodings, so the user is shown what they became."""
    sample = found.code_page and re.search(r"\w{0,20}[^\0-\x7f][^\n,;]{0,40}", found.text)
    if not sample:
        return ()
    guess = f"The file is not Unicode. Read as {found.code_page}, it has {quoted(sample[0])}."
    return (f"{guess} If that is wrong, save it as UTF-8.",)


def read_text(file: Text) -> Given:
    return as_request(_READERS[file.kind](file.text), file.notes)


def as_request(found: object, notes: tuple[str, ...] = ()) -> Given:
    """A list, such as `benchyard check` prints, is a list of variants."""
    if isinstance(found, list) and found and all(isinstance(one, Given) for one in found):
        variants, found = found, Given()
        found["variants"] = variants
    if not isinstance(found, Given):
        instead = "nothing" if found is None else quoted(found)
        raise refusal(FILE, f"Expected request fields with their values, not {instead}.")
    found.notes += notes
    return found


def _kind_of(text: str) -> str:
    start = text.lstrip()[:1]
    if start == "<":
        return "xml"
    if csv_file.has_header(text):
        return "csv"
    if start in "{[":
        return "json"
    has_key = re.search(r"(?m)^[ \t-]*[\"']?[\w .-]{1,40}[\"']?:(?: |$)", text[:65536])
    return "yaml" if has_key else "csv"
