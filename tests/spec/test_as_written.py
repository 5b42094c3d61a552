"""What a file or a form says is what is read, or it is named in an error or a note."""

from datetime import UTC, datetime, time
from decimal import Decimal

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from benchmarks.spec import lists
from benchmarks.spec.files.reading import read_file
from benchmarks.spec.parsing import parse_request
from benchmarks.spec.problems import InvalidRequest
from benchmarks.web.file_form import FileForm
from benchmarks.workloads.parameters import Parameter
from benchmarks.workloads.registered.definition import Registered
from tests.spec.formats import workbook

LEAST = {"framework": "caffe", "topology": "lenet", "batch_size": 8}
PLAN = "framework,topology,batch_size\ncaffe,lenet,8\n"


def outcome(fields):
    try:
        return parse_request(fields)
    except InvalidRequest as error:
        return {problem.field: problem.message for problem in error.problems}


def with_column(heading, cell):
    return read_file(f'framework,topology,{heading}\ncaffe,lenet,"{cell}"\n')


@pytest.mark.parametrize(
    ("field", "value", "number_format", "shown"),
    [
        ("batch_size", 32256, "#,##0", "32,256"),
        ("batch_size", 16032064, "#,##0", "16,032,064"),
        ("batch_size", 31.7, "0", "32"),
        ("batch_size", 32, "0.00", "32.00"),
        ("batch_size", 32, "0%", "3200%"),
        ("iterations", 2500, "0.00E+00", "2.50E+03"),
        ("iterations", 2_000_000, "#,##0,", "2,000"),
        ("cudnn", 9.1, "0.00", "9.10"),
        ("cudnn", 9.1, "0.0#", "9.1"),
        ("wall_time", 30, '0" min"', "30 min"),
        ("wall_time", time(1, 30), "h:mm", "1:30"),
        ("wall_time", time(0, 1, 30), "mm:ss", "1:30"),
        ("memory", 8, r"General\G", "8G"),
        ("budget", 1250.5, '"$"#,##0.00_);[Red]("$"#,##0.00)', "$1,250.50"),
        ("budget", 12.345, r"#,##0.00\ [$€-407]", "12.35"),
        ("budget", 12.5, '_($* #,##0.00_);_($* (#,##0.00);_($* "-"??_);_(@_)', "$12.50"),
        ("deadline", datetime.fromisoformat("2031-03-04 05:06"), "d-mmm-yy", "2031-03-04"),
    ],
)
def test_cell_means_what_it_shows(field, value, number_format, shown):
    def formatted(sheet):
        sheet["C2"].number_format = number_format

    rows = [["framework", "topology", field], ["caffe", "lenet", value]]
    sheet = read_file(workbook(rows, change=formatted))
    assert sheet["variants"][0][field] == shown
    assert outcome(sheet) == outcome(with_column(field, shown))


@pytest.mark.parametrize(
    ("typed", "sizes"),
    [
        ("32,64", [32, 64]),
        ("64,128", [64, 128]),
        ("64 512", [64, 512]),
        ("1,128", [1, 128]),
        ("48,96,192", [48, 96, 192]),
        ("150,200", [150, 200]),
        ("1, 280", [1, 280]),
    ],
)
def test_typed_commas_separate_values(typed, sizes):
    runs = outcome({**LEAST, "batch_size": lists.as_typed(typed)}).runs
    assert [run.batch_size for run in runs] == sizes


@pytest.mark.parametrize("typed", ["1,280", "1 280", "1,024", "8,192", "16,384", "640, 1,280"])
def test_typed_number_that_could_be_one_or_two_is_refused(typed):
    assert "could be" in outcome({**LEAST, "batch_size": lists.as_typed(typed)})["batch_size"]


@pytest.mark.parametrize(
    ("heading", "cell"),
    [("Remarks", "2"), ("Notes", ""), ("GPU notes", "warm"), ("Bemerkung", "wie vorher")],
)
def test_column_of_remarks_is_left_out_with_a_note(heading, cell):
    spec = outcome(with_column(heading, cell))
    assert (len(spec.runs), [heading in note for note in spec.notes]) == (2, [True])


@pytest.mark.parametrize(
    ("heading", "cell"),
    [("precison", "fp16"), ("Batch", "max"), ("GPU", "A100"), ("dtype", "bf16"), ("Lot", "32")],
)
def test_column_that_was_meant_to_set_something_is_an_error(heading, cell):
    assert list(outcome(with_column(heading, cell))) == [heading]


def test_column_that_is_named_as_a_parameter_is_no_remark():
    own = Registered(
        name="own", title="Own", command="run", parameters=(Parameter("optimizer", "text", "sgd"),)
    )
    with pytest.raises(InvalidRequest, match=r"args\.optimizer"):
        parse_request(read_file("topology,name,Optimizer\nown,A,adam\n"), {"own": own})


def test_row_above_the_header_is_named_unless_it_is_a_title():
    [note] = outcome(read_file(f"Spring plan,,\ncaffe,vgg19,16\n{PLAN}")).notes
    assert ("Row 2" in note, "caffe, vgg19, 16" in note) == (True, True)


@pytest.mark.parametrize(
    "written",
    [
        *("2031/05/06 17:00", "6 May 2031 17:00", "06.05.2031 17:00", "6. 5. 2031 17:00:00"),
        *("May 6, 2031 at 5:00 PM", "06-May-31 17:00", "2031-05-06 05:00 pm"),
        "2031/5/6 19:00 +02:00",
    ],
)
def test_deadline_is_read_in_any_spelling_that_names_one_day(written):
    deadline = outcome({**LEAST, "deadline": written}).terms.deadline
    assert deadline == datetime(2031, 5, 6, 17, tzinfo=UTC)


@pytest.mark.parametrize("written", ["5/26/2031 9:00", "26/05/2031 09:00", "5/26/31 9:00 AM"])
def test_day_above_twelve_settles_the_order(written):
    assert outcome({**LEAST, "deadline": written}).terms.deadline == datetime(
        2031, 5, 26, 9, tzinfo=UTC
    )


def test_deadline_that_could_be_two_days_is_refused_with_both():
    message = outcome({**LEAST, "deadline": "05/06/2031 17:00"})["deadline"]
    assert ("2031-05-06" in message, "2031-06-05" in message) == (True, True)


@pytest.mark.parametrize("written", ["1.75E+01", "1,75e1", "17,50 €"])
def test_budget_is_read_as_a_spreadsheet_saves_it(written):
    assert outcome({**LEAST, "budget": written}).terms.budget == Decimal("17.5")


def test_none_is_accepted_where_it_is_the_default():
    assert outcome({**LEAST, "soak": "none", "deadline": "None", "budget": "none"}) == outcome(
        LEAST
    )


def test_name_of_a_family_of_networks_is_answered_with_all_of_them():
    message = outcome({**LEAST, "topology": "AlexNet"})["topology"]
    assert ('"alexnet_group1" or "alexnet_group2"' in message, "lenet" in message) == (True, False)


@pytest.mark.parametrize(
    ("name", "encoding", "said"),
    [
        ("Ночной прогон перед обновлением", "cp1251", "Windows-1251"),
        ("夜间基准测试", "gbk", "GBK"),
        ("夜間ベンチマーク", "shift_jis", "Shift-JIS"),
        ("Größe prüfen", "cp1252", "Windows-1252"),
    ],
)
def test_name_survives_its_code_page_and_the_guess_is_shown(name, encoding, said):
    text = f"name: {name}\nframework: caffe\ntopology: lenet\n"
    spec = outcome(read_file(text.encode(encoding)))
    assert (spec.terms.name, [said in note and name in note for note in spec.notes]) == (
        name,
        [True],
    )
    assert outcome(read_file(text.encode())).notes == ()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le"])
def test_unicode_is_never_taken_for_a_code_page(encoding):
    text = "name: Night 👩\u200d🔬 ✅\nframework: caffe\ntopology: lenet\n"
    assert len(outcome(read_file((PLAN + "caffe,lenet,8\n" * 200).encode(encoding))).runs) == 201
    assert outcome(read_file(text.encode(encoding))).terms.name == "Night 👩\u200d🔬 ✅"


def test_file_that_was_copied_from_markdown_keeps_its_line_numbers():
    text = "```yaml\nframework: caffe\ntopology: lenet\n```\n"
    assert read_file(text).places == {"framework": "Line 2", "topology": "Line 3"}


@pytest.mark.parametrize("upload", ["{framework: caffe, topology: vgg19}", "just words"])
def test_text_that_is_pasted_over_an_upload_is_read_as_what_it_is(upload):
    shown = FileForm({}, SimpleUploadedFile("request.yaml", upload.encode())).data
    assert outcome(FileForm({**shown, "text": PLAN}).request_fields()) == outcome(read_file(PLAN))


def test_yaml_in_braces_is_still_yaml_after_its_upload():
    file = SimpleUploadedFile("request.yaml", b"{framework: caffe, topology: lenet, batch_size: 8}")
    assert outcome(FileForm(FileForm({}, file).data).request_fields()) == outcome(LEAST)
