import csv
import io
import json
from datetime import datetime

import openpyxl
import pytest
from django.utils import timezone

from accounts import outbox
from benchmarks import wording
from benchmarks.engines.base import host_tuning
from benchmarks.exports.delivery import file_or_export
from benchmarks.exports.orders import request_order
from benchmarks.models import TelemetryBlock, Trial
from benchmarks.reports.spreadsheets import tables
from benchmarks.reports.spreadsheets.book import Book, legal
from benchmarks.runner.timeline import Timeline
from benchmarks.upkeep.notices import hand_out_notices


@pytest.fixture
def untuned_host(monkeypatch):
    for name in host_tuning():
        monkeypatch.delenv(name)


def exported(request, extension):
    with file_or_export(request.owner, request_order(request, extension)).file_to_stream as file:
        return file.read()


def workbook(request):
    return openpyxl.load_workbook(io.BytesIO(exported(request, "xlsx")))


def rows(sheet):
    header, *body = sheet.values
    return [dict(zip(header, row, strict=True)) for row in body]


def test_workbook_has_numbers_as_numbers_and_blanks_as_blanks(yard):
    book = workbook(yard.finished(gpu_model=["V100", "P1000"]))
    assert book.sheetnames == [
        "Answer",
        *("Summary", "Charts", "Comparison", "Why", "Results", "Trials"),
        *("Telemetry", "Fingerprint", "Packages", "About"),
    ]
    assert f"openpyxl=={openpyxl.__version__}" in [row["Package"] for row in rows(book["Packages"])]
    result = rows(book["Results"])[0]
    assert (result["Forward throughput (images/s)"], result["Batch size"]) == (80, 8)
    assert (result["Training throughput (images/s)"], result["Energy while timed (J)"]) == (
        20,
        None,
    )
    assert isinstance(result["Started (UTC)"], datetime)
    assert [row["Power limit (W)"] for row in rows(book["Fingerprint"])] == [250, None]
    samples = rows(book["Telemetry"])
    assert {(row["Temperature (°C)"], row["Power (W)"]) for row in samples} == {
        (33, 25),
        (38, None),
    }
    assert len(samples) == sum(map(TelemetryBlock.size, Trial.objects.all()))
    assert samples[0]["Phase"] == "starting"


@pytest.mark.parametrize("name", ['=HYPERLINK("x")', "#N/A", "+1", "@SUM(A1)"])
def test_user_text_stays_text(yard, name):
    request = yard.submit(name=name)
    cell = workbook(request)["Results"]["B2"]
    assert (cell.value, cell.data_type) == (name, "s")
    [row] = csv.DictReader(io.StringIO(exported(request, "csv").decode("utf-8-sig")))
    assert row["Request"] == (name if name == "#N/A" else f"'{name}")


def test_control_characters_from_a_workload_do_not_break_the_workbook(yard, untuned_host):
    odd = r"timing.emit('environment', odd='\x1b[31mred\uffff'); raise ValueError('\x1b[31mred\0')"
    yard.use(script=f"import timing; {odd}")
    book = workbook(yard.finished())
    assert rows(book["Results"])[0]["Notes"] == "ValueError: red"
    assert rows(book["Fingerprint"])[0]["Other"] == "odd: \ufffd[31mred\ufffd"


def test_fingerprint_names_the_tuning_that_the_host_passes_on(yard, untuned_host, monkeypatch):
    monkeypatch.setenv("OPENBLAS_CORETYPE", "Nehalem")
    [row] = rows(workbook(yard.finished())["Fingerprint"])
    assert row["Other"] == "OPENBLAS_CORETYPE: Nehalem"


def test_text_beyond_a_cells_limit_shows_that_it_was_cut():
    assert (len(cut := legal("x" * 40_000)), cut[-2:]) == (32_767, "x…")


def test_telemetry_goes_on_in_another_sheet_at_the_row_limit(yard, monkeypatch):
    monkeypatch.setattr(tables, "EXCEL_ROWS", 2)
    book = workbook(yard.finished())
    sheets = [sheet for sheet in book if sheet.title.startswith("Telemetry")]
    assert [sheet.max_row for sheet in sheets] == [2] * TelemetryBlock.size(Trial.objects.get())
    assert book.sheetnames[book.sheetnames.index("Telemetry") + 1] == "Telemetry 2"


@pytest.mark.parametrize("row_limit", [150, 10_000])
def test_columns_make_the_same_sheets_as_rows(monkeypatch, row_limit):
    monkeypatch.setattr(tables, "EXCEL_ROWS", row_limit)
    columns = {"Count": [1, None, 3] * 20, "Real": [0.1, 1e-9, -2.5e20] * 20}
    columns["Text"] = [" <a>&\r\n", "=1+1", None] * 20
    book, file = Book(), io.BytesIO()
    table = tables.Table(book, "Sheet")
    for _ in range(5):
        table.add_columns(columns)
    table.close()
    book.write(file)
    sheets = openpyxl.load_workbook(file)
    read = [row for sheet in sheets for row in sheet.iter_rows(min_row=2, values_only=True)]
    assert read == list(zip(*columns.values(), strict=True)) * 5
    assert max(sheet.max_row for sheet in sheets) == min(row_limit, 301)


def test_trial_that_left_no_samples_still_exports(yard):
    trial = yard.assigned()
    trial.move("running", started_at=timezone.now(), progress=Timeline().progress(0))
    book = workbook(trial.run.request)
    assert (book["Fingerprint"].max_row, "Telemetry" in book) == (2, False)


def test_csv_and_json_carry_the_same_figures(yard):
    request = yard.finished()
    [row] = csv.DictReader(io.StringIO(exported(request, "csv").decode("utf-8-sig")))
    [run] = json.loads(exported(request, "json"))["runs"]
    assert float(row["Training throughput (images/s)"]) == run["training_throughput"] == 20
    assert (row["Batch size"], row["Energy while timed (J)"], run["energy_j"]) == ("8", "", None)


def test_one_mail_comes_when_the_whole_request_has_ended(yard, mailoutbox, settings):
    yard.use(script=yard.lab.script(0.001))
    yard.owner.time_zone = "Asia/Tokyo"
    yard.owner.save()
    request = yard.submit(name="Two\nlines", batch_size=[8, 1_000_000], iterations=2, warmup=1)
    for step in (yard.install, yard.work, yard.work):
        step()
        hand_out_notices()
        outbox.send_due()
    [mail] = mailoutbox
    assert (mail.to, mail.subject) == (
        ["owner@example.com"],
        "[Benchyard] Failed, 1 suspect: Two lines",
    )
    assert (
        f"Training: {wording.figure(request.runs.first().summary.training.throughput)} images/s"
        in mail.body
    )
    assert "The GPU ran out of memory (out_of_memory)" in mail.body
    assert f"{settings.BENCHYARD_URL}/requests/{request.pk}/\n" in mail.body
    assert " JST." in mail.body


@pytest.mark.parametrize(
    ("value", "text"), [(12345.6, "12,346"), (19.666, "19.67"), (0.21234, "0.2123"), (0, "0")]
)
def test_figures_keep_four_digits(value, text):
    assert wording.figure(value) == text


@pytest.mark.parametrize(
    ("count", "text"), [(0, ""), (2, "0, 1"), (3, "0, 1 and 1 more"), (1002, "0, 1 and 1,000 more")]
)
def test_long_list_is_cut_and_the_rest_counted(count, text):
    assert wording.first_few([str(number) for number in range(count)], 2) == text
