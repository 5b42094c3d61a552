"""The classic flat XML request. A repeated element sweeps, and `variants` holds further ones."""

import re
from dataclasses import dataclass, field
from xml.parsers import expat

from benchmarks.spec.files.limits import FILE, MAX_DEPTH, ValueCount
from benchmarks.spec.names import FIELDS_BY_NAME, field_named
from benchmarks.spec.problems import Problem, quoted, refusal
from benchmarks.spec.written_request import Given

_VARIANT_DEPTH = 3  # below the document, its root and `variants`


@dataclass(slots=True)
class _Element:
    name: str
    place: str
    attributes: dict[str, str]
    pieces: list[str] = field(default_factory=list)
    children: list["_Element"] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(self.pieces)


def read(text: str) -> Given:
    request = Given()
    _fill(request, _tree(text), request.problems)
    return request


def _tree(text: str) -> _Element:
    body = text.lstrip()  # a declaration must come first
    skipped = text.count("\n", 0, len(text) - len(body))
    parser, path = expat.ParserCreate(), [_Element("", "", {})]
    parser.buffer_text, count = True, ValueCount()

    def line() -> str:
        return f"Line {parser.CurrentLineNumber + skipped}"

    def start(name: str, attributes: dict[str, str]) -> None:
        if len(path) > MAX_DEPTH:
            raise refusal(FILE, "This is nested more deeply than any request.", line())
        is_variant = len(path) == _VARIANT_DEPTH  # it costs as much again, for its fields
        count.add((2 if is_variant else 1) + len(attributes))
        own = {n: v for n, v in attributes.items() if not re.match(r"(xmlns|type)$|\w+:", n)}
        element = _Element(name.rpartition(":")[2], line(), own)
        path[-1].children.append(element)
        path.append(element)

    def doctype(name: str, system: str | None, public: str | None, internal: bool) -> None:
        if system or internal:  # the only places where an entity can be declared
            message = "XML entities and document types are not allowed. Remove the DOCTYPE."
            raise refusal(FILE, message, line())

    parser.StartDoctypeDeclHandler = doctype
    parser.StartElementHandler = start
    parser.EndElementHandler = lambda name: path.pop()
    parser.CharacterDataHandler = lambda piece: path[-1].pieces.append(piece)
    try:
        parser.Parse(body, True)
    except expat.ExpatError as error:
        inside = f", inside <{path[-1].name[:60]}>" if len(path) > 1 else ""
        cause = f"This is not XML: {expat.ErrorString(error.code)}{inside}."
        raise refusal(FILE, cause, f"Line {error.lineno + skipped}") from None
    return path[0].children[0]


def _fill(found: Given, element: _Element, problems: list[Problem]) -> Given:
    if stray := element.text.strip():
        problems.append(Problem(FILE, f"{quoted(stray)} is outside any field.", element.place))
    for name, value in element.attributes.items():
        found.put(name, value, element.place)
    for child in element.children:
        name, given = child.name, _value(child, problems)
        known = FIELDS_BY_NAME.get(field_named(name) or "")
        if name in found and (known.sweeps if known else field_named(element.name) == "args"):
            found[name] = earlier = _listed(found[name])
            earlier += _listed(given)
        else:
            found.put(name, given, child.place)
    return found


def _value(element: _Element, problems: list[Problem]) -> object:
    name = field_named(element.name)
    if name == "args":
        return _fill(Given(element.place), element, problems) or None
    if name == "variants":
        return [_fill(Given(one.place), one, problems) for one in element.children]
    if element.attributes or (element.children and element.text.strip()):
        message = f"Write only its value between <{element.name}> and </{element.name}>."
        problems.append(Problem(name or FILE, message, element.place))
    if element.children:
        return [_value(child, problems) for child in element.children]
    return element.text if name == "prototxt" else element.text.strip()


def _listed(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]
