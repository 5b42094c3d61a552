"""Reading a data set of prompts."""

import json
import re
from collections.abc import Iterator

from benchmarks.assets.errors import AssetError
from benchmarks.text_files import NotText, decoded

SUFFIXES = (".txt", ".jsonl", ".json")
_KEYS = ("prompt", "text", "question")
_LINE_END = re.compile(r"\r\n|\r|\n")  # `splitlines` would also split inside a prompt


def prompts_in(name: str, content: bytes) -> list[str]:
    try:
        prompts = list(_prompts(name.lower(), decoded(content).text.lstrip("\ufeff")))
    except (NotText, AssetError) as error:
        raise AssetError(f"{name}: {error}") from None
    if not prompts:
        raise AssetError(f"{name} has no prompts.")
    return prompts


def as_stored(prompts: list[str]) -> bytes:
    return "".join(json.dumps({"prompt": prompt}) + "\n" for prompt in prompts).encode()


def _prompts(name: str, text: str) -> Iterator[str]:
    lines = ((at, line.strip()) for at, line in enumerate(_LINE_END.split(text), 1))
    if name.endswith(".txt"):
        yield from (line for _, line in lines if line)
    elif text.lstrip().startswith("["):  # either layout is found under either suffix
        entries = _parsed(text, 1)
        assert isinstance(entries, list)
        yield from (_prompt(entry, f"Entry {at}") for at, entry in enumerate(entries, 1))
    else:
        yield from (_prompt(_parsed(line, at), f"Line {at}") for at, line in lines if line)


def _parsed(text: str, first_line: int) -> object:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise AssetError(
            f"Line {line} is not JSON: {error.msg}. Give one list, or one entry on each line."
        ) from None
    except (RecursionError, ValueError):
        raise AssetError(f"Line {first_line} is nested too deeply, or is too long.") from None


def _prompt(entry: object, place: str) -> str:
    if isinstance(entry, dict):
        fields = {key.strip().lower(): value for key, value in entry.items()}
        entry = next((fields[key] for key in _KEYS if key in fields), None)
    if not (isinstance(entry, str) and entry.strip()):
        raise AssetError(f"{place} has no prompt: give a text, or one under {', '.join(_KEYS)}.")
    return entry
