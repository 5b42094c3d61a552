import io
import zipfile
from datetime import datetime, time, timedelta

import pytest

from benchmarks.spec.files.limits import MAX_FILE_BYTES, MAX_VALUES
from benchmarks.spec.files.reading import read_file
from benchmarks.spec.parsing import parse_request
from benchmarks.spec.problems import InvalidRequest
from benchmarks.spec.sweeps import Sweep
from tests.spec.formats import workbook

HEADER = ["framework", "topology", "batch_size"]
LAUGHS = "a0: &a0 [x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 30)
)


def read(content, name=""):
    return parse_request(read_file(content, name))


def problems(content, name=""):
    with pytest.raises(InvalidRequest) as caught:
        read(content, name)
    return [problem.text for problem in caught.value.problems]


@pytest.mark.parametrize(
    ("content", "places"),
    [
        (
            "framework: cafe\n\ntopology: lenet\niteratons: 5\nbatch_size: -1",
            "Line 1, Line 4, Line 5",
        ),
        (
            '{"framework": "cafe",\n"topology": "lenet",\n"iteratons": 5,\n"batch_size": -1}',
            "Line 1, Line 3, Line 4",
        ),
        (
            "<r><framework>cafe</framework>\n<topology>lenet</topology><iteratons>5</iteratons>\n\n<batch_size>-1</batch_size></r>",
            "Line 1, Line 2, Line 4",
        ),
        (
            "Title\n\nframework,topology,batch_size,iteratons\ncafe,lenet,1,5\n\ncaffe,lenet,-1,5",
            "Row 3, Row 4, Row 6",
        ),
        (
            workbook(
                [
                    ["Title"],
                    [],
                    [*HEADER, "iteratons"],
                    ["cafe", "lenet"],
                    [],
                    ["caffe", "lenet", -1],
                ]
            ),
            "Row 3, Row 4, Row 6",
        ),
    ],
    ids=["yaml", "json", "xml", "csv", "xlsx"],
)
def test_every_problem_comes_at_once_with_its_place_and_the_nearest_value(content, places):
    found = problems(content)
    assert ", ".join(text.partition(":")[0] for text in found) == places
    for words in ('Did you mean "caffe"?', 'Did you mean "iterations"?', "whole number"):
        assert words in " ".join(found)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('<!DOCTYPE r [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><r><name>&b;</name></r>', "entities"),
        ('<!DOCTYPE r SYSTEM "nothing.dtd"><r/>', "entities"),
        ("<r>" * 5000, "nested"),
        ("<r>\n<name>a & b</name></r>", "Line 2: This is not XML"),
        ("name: !!python/name:os.getcwd", 'tags are not allowed. Remove "!!python/name'),
        (LAUGHS, "aliases expand"),
        ("name: &self [*self]", "No finished anchor"),
        ("name: " + "[" * 20 + "]" * 20, "nested"),
        ("name: a\n---\nname: b", "one request"),
        ("variants:\n\t- name: a", "spaces, not tabs"),
        ('{"name": "a",}', "Remove the comma"),
        ("[" * 100_000, "nested"),
        ('framework,topology\n"caffe,lenet\ncaffe,lenet', "Row 2: A quotation mark"),
        ("framework,topology,budget\ncaffe,lenet,12,50", '"50" is in a column that has no heading'),
        ("framework;topology;budget\ncaffe;lenet;1.250", "thousands or a fraction"),
        (
            "framework;topology;budget\ncaffe;lenet;1\ncaffe;vgg19;2",
            "Row 3: A request has one budget",
        ),
        ("framework,topology,Topology\ncaffe,lenet,vgg19", "Two columns"),
        ("framework,topology\n", "no run below"),
        ("caffe,lenet,32", "No row names the columns"),
        ("framework: caffe\ntopology: lenet\nbatch_size: 64,128", "one number or two"),
        ("framework: caffe\ntopology: lenet\nBatch Size: 1\nbatch_size: 2", "given twice"),
        (b"", "empty"),
        (b"\x89PNG\r\n\x1a\n\0\0", "not text"),
        (b"\xd0\xcf\x11\xe0 old", "old .xls"),
        (workbook([HEADER, ["caffe", "lenet", 8]])[:900], "damaged"),
        (workbook([HEADER, ["caffe", "lenet", "=4*2"]]), "Row 2: A formula has no saved result"),
        (workbook([HEADER, ["caffe", "lenet"]], [HEADER, ["caffe", "vgg19"]]), "Several sheets"),
        (b"#" * (MAX_FILE_BYTES + 1), "may have 5 MiB"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_unsafe_broken_or_ambiguous_file_is_refused_with_its_cause(content, words):
    assert words in " ".join(problems(content))


def test_workbook_that_unpacks_to_far_more_is_refused():
    content = io.BytesIO(workbook([HEADER, ["caffe", "lenet", 8]]))
    with zipfile.ZipFile(content, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding", bytes(2**27))
    assert "far larger" in problems(content.getvalue())[0]


@pytest.mark.parametrize(
    "content",
    [
        '{"variants": [' + "{}," * MAX_VALUES + "{}]}",
        "<r " + " ".join(f'a{n}=""' for n in range(MAX_VALUES)) + "/>",
        "name: &a [" + "{}," * 1000 + "]\nvariants: [" + "*a," * 1000 + "]",
        "framework,topology\n" + ("a," * 1000 + "\n") * 301,
        "framework: caffe\ntopology: lenet\nbatch_size: " + "1," * MAX_VALUES + "1,1",
    ],
    ids=["json", "xml", "yaml", "csv", "list"],
)
def test_file_of_too_many_values_is_refused_before_they_are_built(content):
    [told] = problems(content)
    assert "300,000 values" in told or "aliases expand" in told


def test_reading_stops_at_more_problems_than_anyone_would_read():
    told = problems("".join(f"field{n}: 1\n" for n in range(5000)))
    assert (len(told), "only the first" in told[0]) == (202, True)


def test_merged_cell_counts_in_each_of_its_rows():
    rows = [[*HEADER, "name"], ["caffe", "lenet", 1, "x" * 30_000], *[["caffe", "lenet", 1]] * 200]
    content = workbook(rows, change=lambda sheet: sheet.merge_cells("D2:D202"))
    assert "5 MiB of text" in problems(content)[0]


def test_workbook_of_endless_styles_is_refused_before_they_are_built():
    content = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(workbook([HEADER, ["caffe", "lenet", 8]]))) as plain,
        zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as padded,
    ):
        for name in plain.namelist():
            styles = b"<xf/>" * 500_000 + b"</cellXfs>"
            padded.writestr(name, plain.read(name).replace(b"</cellXfs>", styles))
    assert "far larger" in problems(content.getvalue())[0]


def test_mistake_that_was_copied_down_a_column_is_told_once():
    [told] = problems("framework,topology\n" + "cafe,lenet\n" * 500)
    assert told.startswith("Rows 2, 3, 4, 5, 6, 7 and 494 more: Unknown framework")


def test_large_sweep_is_refused_by_its_count_without_a_run_being_made(monkeypatch):
    monkeypatch.delattr(Sweep, "runs")
    values = list(range(1, 1001))
    lists = "".join(f"{n}: {values}\n" for n in ("batch_size", "power_limit", "gpu_clock"))
    [told] = problems(f"framework: all\ntopology: lenet\n{lists}")
    assert "makes 2,000,000,000 runs, and a request may have 10,000" in told


def test_limit_itself_is_allowed():
    plan = "framework,topology,batch_size\n" + "caffe,lenet,8\n" * 10_000
    assert len(read(plan).runs) == 10_000
    assert "at least 10,001 runs" in problems(plan + "caffe,lenet,8\n")[0]


def test_cells_are_read_as_the_spreadsheet_shows_them():
    due = datetime.fromisoformat("2031-03-04 05:06")
    rows = [
        [*HEADER, "wall_time", "deadline", "profiling", "cuda", "# why"],
        ["caffe", "lenet", 32.0, time(1, 30), due, True, 12.6, "anything"],
        [None, "vgg19", 8, timedelta(hours=30), due, False, 8, None],
    ]
    spec = read(workbook(rows, [["Remarks"]], change=lambda sheet: sheet.merge_cells("A2:A3")))
    assert [(r.framework, r.batch_size, r.wall_time, r.profiling, r.cuda) for r in spec.runs] == [
        ("caffe", 32, timedelta(minutes=90), True, "12.6"),
        ("caffe", 8, timedelta(hours=30), False, "8"),
    ]
    assert spec.terms.deadline.isoformat() == "2031-03-04T05:06:00+00:00"
    assert spec.notes == ('Only the sheet "Sheet" is read.', 'The column "# why" is ignored.')[::-1]


def test_what_a_sheet_hides_counts_and_is_named():
    def hide(sheet):
        sheet.row_dimensions[3].hidden = sheet.column_dimensions["C"].hidden = True

    spec = read(workbook([HEADER, ["caffe", "lenet", 8], ["caffe", "lenet", 16]], change=hide))
    assert [run.batch_size for run in spec.runs] == [8, 16]
    assert ["rows" in spec.notes[0], '"batch_size"' in spec.notes[1]] == [True, True]


def test_variant_overrides_the_base_and_a_blank_takes_it_back():
    text = """
        framework: caffe
        topology: lenet
        batch_size: 8
        cuda: 12
        variants:
          - &first {name: Old, cuda: 8}
          - {<<: *first, name: Large, batch_size: [16, 32]}
          - {name: Free, cuda: null}
    """
    assert [(run.name, run.cuda, run.batch_size) for run in read(text).runs] == [
        *(("Old", "8", 8), ("Large", "8", 16), ("Large", "8", 32), ("Free", "", 8))
    ]
