"""A lab as the first release stored it, and what that release answered about it.

Commit a827761 wrote everything in `tests/portal/format_1`. Never write it again with a later one.
"""

import csv
import io
import json
import math
import re
import zipfile
from pathlib import Path
from urllib.parse import unquote

import openpyxl
import yaml

FOLDER = Path(__file__).parents[1] / "portal/format_1"
ABOUT = json.loads((FOLDER / "about.json").read_text())
NOTHING = "<nothing>"


def old_answers():
    """By their path under /api/v1/."""
    with zipfile.ZipFile(FOLDER / "answers.zip") as archive:
        return {unquote(name): archive.read(name) for name in archive.namelist()}


def parsed(path, content):
    """An answer or a download as plain data. A table is a list of rows, each by its headings."""
    ending = re.search(r"\w*$", path.partition("?")[0])[0]
    if ending in ("log", "prototxt"):
        return content.decode()
    if ending == "yaml":
        return yaml.safe_load(content)
    if ending == "csv":
        rows = csv.DictReader(io.StringIO(content.decode("utf-8-sig")))
        return [{heading: _cell(text) for heading, text in row.items()} for row in rows]
    if ending == "xlsx":
        return {sheet.title: _table(sheet) for sheet in openpyxl.load_workbook(io.BytesIO(content))}
    if ending == "zip":
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return {name: archive.read(name) for name in archive.namelist()}
    if path in ("stacks", "topologies"):  # later releases ship more
        return {entry["name"]: entry for entry in json.loads(content)}
    return json.loads(content)


def _cell(text):
    try:
        return float(text)
    except ValueError:
        return text


def _table(sheet):
    headings, *rows = list(sheet.values) or [()]
    if sheet.title == "About":
        return dict(rows)
    return [dict(zip(headings, row, strict=True)) for row in rows]


def losses(old, new, path):
    """Where the new answer no longer says what the old one did. It may have more keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name, value in old.items():
            yield from losses(value, new.get(name, NOTHING), f"{path}.{name}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for number, pair in enumerate(zip(old, new, strict=True)):
            yield from losses(*pair, f"{path}[{number}]")
    elif not _equal(old, new):
        yield path, old, new


def _equal(old, new):
    if type(old) in (int, float) and type(new) in (int, float):
        return math.isclose(old, new, rel_tol=1e-9, abs_tol=1e-12)
    return type(old) is type(new) and old == new
