"""`scripts/reference`: the manual's tables that follow from a declaration in the source.

A page keeps its own prose. Only the text between `<!-- generated: NAME -->` and `<!-- end -->` is
written here, by the function of that name in `BLOCKS`.
"""

import re
from enum import Enum
from pathlib import Path

import typer

from benchmarks.reasons import Fault, Reason
from benchmarks.spec.fields import Section
from benchmarks.spec.schema import DEFAULTS, FIELDS
from benchmarks.workloads.networks.topologies import TOPOLOGIES
from benchmarks.workloads.registry import BUILT_IN
from portal.cli import app
from portal.client.field_options import PANEL
from tests.workloads.published import PUBLISHED

FOLDER = Path(__file__).parents[2] / "docs/reference"
_BLOCK = re.compile(r"(?s)(<!-- generated: (\w+) -->\n).*?(<!-- end -->)")


def table(headings, rows):
    head, *body = (f"| {' | '.join(map(str, row))} |\n" for row in (headings, *rows))
    return "".join([head, "|---" * len(headings), "|\n", *body])


def as_code(words):
    return ", ".join(f"`{word}`" for word in words)


def joined(*parts, by=", "):
    return by.join(filter(None, parts))


def fields():
    sections = {section: [] for section in Section}
    for name, field in FIELDS.items():
        sections[field.section].append(_field_row(name, field))
    headings = ("Field", "Meaning", "Values", "Default", "Sweeps")
    return "\n".join(f"### {title}\n\n{table(headings, rows)}" for title, rows in sections.items())


def _field_row(name, field):
    kind = field.kind
    values = joined("" if kind.is_menu else kind.form, as_code(kind.words))
    if name == "topology":
        values = f"[a workload](workloads.md), {as_code(kind.groups)}"
    written = kind.write(DEFAULTS[name])
    default = field.placeholder if written is None else f"`{str(written).lower()}`"
    return f"`{name}`", field.help, values, default, "yes" if field.sweeps else ""


def networks():
    headings = ("Workload", "Network", "Input", "Usual batch", "Parameters", "Forward GFLOP")
    rows = [
        (
            f"`{name}`",
            one.title,
            " × ".join(map(str, one.network.input_shape)),
            one.usual_batch,
            f"{PUBLISHED[name][0]:,}",
            f"{one.flops.forward / 1e9:.3g}",
            ", ".join(one.frameworks),
        )
        for name, one in TOPOLOGIES.items()
    ]
    [metrics] = {_metrics(one) for one in TOPOLOGIES.values()}
    return f"{table((*headings, 'Frameworks'), rows)}\n{metrics}"


def workloads():
    return "\n".join(_workload(one) for name, one in BUILT_IN.items() if name not in TOPOLOGIES)


def _workload(one):
    most = " or more" if one.takes("gpus") else ""
    facts = (
        f"- Frameworks: {as_code(one.frameworks)}\n"
        f"- Precisions, the default first: {as_code(one.precisions)}\n"
        f"- GPUs: {one.fewest_gpus}{most}\n"
    )
    parameters = table(
        ("Parameter", "Meaning", "Values", "Default"),
        [
            (f"`{each.name}`", each.help, _values(each), each.default and f"`{each.default}`")
            for each in one.parameters
        ],
    )
    return f"## {one.name}\n\n{one.description}\n\n{facts}\n{parameters}\n{_metrics(one)}"


def _values(parameter):
    if parameter.minimum is None:
        return as_code(parameter.choices) or f"a {parameter.kind}"
    bounds = f"{parameter.minimum:,.10g} to {parameter.maximum:,.10g}"
    return joined(bounds, as_code(parameter.words))


def _metrics(workload):
    rows = [
        (
            f"`{one.name}`",
            one.unit,
            one.better,
            f"{one.threshold:.0%}",
            "yes" if workload.is_primary(one.name) else "",
        )
        for one in workload.metrics
    ]
    return table(("Metric", "Unit", "Better", "Threshold", "Primary"), rows)


def failures():
    rows = [(f"`{one}`", one.summary, _fault(one), one.advice) for one in Reason]
    return table(("`reason`", "Meaning", "`fault`", "Advice"), rows)


def _fault(reason):
    faults = {reason.fault(author) for author in Fault}
    return "the author's" if len(faults) > 1 else as_code(filter(None, faults))


def commands():
    group = typer.main.get_group(app)
    context, panels = typer.Context(group), {}
    for name in group.list_commands(context):
        if not (command := group.get_command(context, name)).hidden:
            panels.setdefault(command.rich_help_panel, []).append(_command(name, command))
    return "\n".join(f"## {title}\n\n" + "\n".join(texts) for title, texts in panels.items())


def _command(name, command):
    fields = [one for one in command.params if _is_request_field(one)]
    own = [one for one in command.params if one not in fields]
    arguments = [_spelling(one) for one in own if one.param_type_name == "argument"]
    usage = joined("benchyard", name, *arguments, by=" ")
    text = f"### {name}\n\n`{usage}`\n\n{' '.join(command.help.split())}\n"
    if fields:
        text += "Takes [request fields](fields.md) as options, such as `--batch-size 32`.\n"
    rows = [(f"`{_spelling(one)}`", _meaning(one), _default(one)) for one in own if one.help]
    return f"{text}\n{table(('Option', 'Meaning', 'Default'), rows)}" if rows else text


def _is_request_field(parameter):
    return parameter.rich_help_panel == PANEL and parameter.name not in ("args", "prototxt")


def _spelling(parameter):
    if parameter.param_type_name == "argument":
        name = parameter.metavar or parameter.name.upper()
        return name if parameter.required else f"[{name}]"
    return joined(
        ", ".join([*parameter.opts, *parameter.secondary_opts]), parameter.metavar, by=" "
    )


def _meaning(parameter):
    annotation = parameter.type_descriptor.annotation
    is_choice = isinstance(annotation, type) and issubclass(annotation, Enum)
    return joined(parameter.help, is_choice and f"One of {as_code(annotation)}.", by=" ")


def _default(parameter):
    if parameter.required:
        return "required"
    if isinstance(parameter.show_default, str):
        return parameter.show_default
    if parameter.default is True:
        return f"`{parameter.opts[0]}`"
    is_blank = parameter.default is False or parameter.default in (None, "")
    return "" if is_blank else f"`{parameter.default}`"


BLOCKS = {block.__name__: block for block in (fields, networks, workloads, failures, commands)}


def generated_pages():
    """The text that each page with a generated block should have, by its path."""
    texts = {path: path.read_text() for path in FOLDER.glob("*.md")}
    return {
        path: _BLOCK.sub(lambda block: f"{block[1]}\n{BLOCKS[block[2]]()}\n{block[3]}", text)
        for path, text in texts.items()
        if _BLOCK.search(text)
    }


if __name__ == "__main__":
    for page, text in generated_pages().items():
        page.write_text(text)
