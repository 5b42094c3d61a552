"""Job files, and generated sets."""

import re

import numpy as np
import pytest

from benchmarks.planner.generation import generate
from benchmarks.planner.jobs import MAX_JOB_FILE_BYTES, MAX_JOBS, BadJobs, jobs_csv, read_jobs
from benchmarks.planner.simulation import Cluster, simulate

HEADER = "job_id,arrival,utilization,D,t0,delta,power_basic,gamma,cg\n"
PLAIN = HEADER + "é,0.0,0.5,12.125,5.0,0.9,60.0,30.0,110.0\nb,2.5,0.25,1.0,0.0,1.0,1.0,0.0,0.0\n"
EUROPEAN = PLAIN.replace(",", ";").replace(".", ",")


@pytest.mark.parametrize(
    "content",
    [
        PLAIN.encode("utf-8-sig"),
        PLAIN.replace(",", "\t").encode("utf-16"),
        EUROPEAN.replace("\n", "\r\n").encode("cp1252"),
        f"sep=;\nMy jobs\n\n{EUROPEAN};;;\n# the end\n".encode(),
        PLAIN.replace("power_basic", "Power Basic").replace(",", " , ").encode(),
        PLAIN.replace("\n", ",note\n").replace("0.25", "25%").encode(),
    ],
)
def test_file_is_read_however_it_was_saved(content):
    assert jobs_csv(read_jobs(content)) == PLAIN


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "The file is empty"),
        ("PK\x03\x04", "not text. Save the jobs as CSV"),
        ("1,2,3\n", "No row names the columns"),
        (HEADER, "Row 1: The file has a header, but no job"),
        (PLAIN.replace(",gamma,cg", ""), "Row 1: The header lacks gamma, cg"),
        (PLAIN.replace(",cg", ",cg,CG"), 'Row 1: Two columns are "cg"'),
        (PLAIN.replace("2.5", "nan"), 'Row 3: arrival needs a number, not "nan"'),
        (PLAIN.replace("2.5", "1e999"), "Row 3: arrival needs a number"),
        (PLAIN.replace("2.5", "1e30"), "Row 3: arrival must be from 0 to 100,000,000"),
        (PLAIN.replace("60.0", "-60"), "Row 2: power_basic must be from 0 .* not -60"),
        (PLAIN.replace("0.9", "1.1"), "Row 2: delta must be from 0 to 1,"),
        (PLAIN.replace("0.25", "0"), "Row 3: utilization must be from 0.000000001"),
        (PLAIN.replace("0.25,1.0", "0.25,0"), "Row 3: The job takes no time"),
        (PLAIN.replace("\nb,", "\n\né,"), 'Row 4: Row 2 already has the job_id "é"'),
        (PLAIN.replace("\nb,", "\n,"), "Row 3: job_id is empty"),
        ("c,1,1,1,1,1,1,1,1\n" + PLAIN, "Row 1: This job is above the header"),
        (PLAIN.replace("\nb,", '\n"b,'), "Row 3: A quotation mark"),
        (PLAIN + "c,1,1\n", "Row 4: D needs a number, not nothing"),
        (PLAIN.replace("0.9", "0,9"), "Row 2: It has more cells than the header"),
        (PLAIN.replace("2.5", '"2,500"'), "Row 3: .* could be thousands or a fraction"),
        (EUROPEAN.replace("2,5", "2.500"), "Row 3: .* could be thousands or a fraction"),
    ],
)
def test_bad_file_is_refused_with_the_row_and_the_cause(text, said):
    with pytest.raises(BadJobs, match=said):
        read_jobs(text.encode())


@pytest.mark.parametrize("bad", ["x", "-1"])
def test_several_bad_rows_are_named_at_once_and_the_rest_counted(bad):
    good = [0, 0.5, 12, 5, 0.9, 60, 30, 110]
    rows = [[f"job {at}", *good[:at], bad, *good[at + 1 :]] for at in reversed(range(8))]
    text = HEADER + "".join(",".join(map(str, row)) + "\n" for row in rows)
    with pytest.raises(BadJobs, match=r"\. And 3 more\.$") as refused:
        read_jobs(text.encode())
    named = re.findall(r"Row (\d): (\w+)", str(refused.value))
    assert named == list(zip("23456", ["cg", "gamma", "power_basic", "delta", "t0"], strict=True))


def test_huge_file_is_refused():
    with pytest.raises(BadJobs, match="MiB"):
        read_jobs(bytes(MAX_JOB_FILE_BYTES + 1))
    with pytest.raises(BadJobs, match=f"Row {MAX_JOBS + 2}: A file may have"):
        read_jobs((HEADER + "a\n" * (MAX_JOBS + 1)).encode())


def test_job_id_that_starts_like_a_formula_is_written_as_text_and_read_back():
    names = ["=2*3", "@NOW()", "+x", "-x", "-4"]
    jobs = read_jobs((HEADER + "".join(f"{n},0,0.5,9,1,0.5,50,30,90\n" for n in names)).encode())
    schedule = simulate(jobs, Cluster(gpus=8), "best").schedule_csv()
    for text in (jobs_csv(jobs), schedule):
        written = [line.partition(",")[0] for line in text.splitlines()[1:]]
        assert written == ["'=2*3", "'@NOW()", "'+x", "'-x", "-4"]
    assert read_jobs(jobs_csv(jobs).encode()).job_id.tolist() == names


def test_saved_set_is_read_back_to_the_last_bit():
    drawn = generate("online", 5, gpus=40)
    read = read_jobs(jobs_csv(drawn).encode())
    assert all(np.array_equal(column, getattr(read, name)) for name, column in vars(drawn).items())


def test_seed_alone_decides_a_generated_set():
    first, again, other = (jobs_csv(generate("offline", seed, gpus=9)) for seed in (1, 1, 2))
    assert first == again != other


def test_generated_sets_have_the_published_shape():
    offline, online = generate("offline", 0), generate("online", 0)
    assert (len(offline), offline.arrival.max()) == (2048, 0)
    assert (len(online), (online.arrival == 0).sum()) == (4095, 819)
    for column, ends in (
        (offline.utilization, (0.25, 0.75)),
        (online.utilization, (0.15, 0.85)),
        (online.arrival + 100, (100, 1539)),
        (online.power_basic + online.gamma + online.cg, (175, 206)),
        (online.delta, (0.07, 0.91)),
    ):
        assert (column.min(), column.max()) == pytest.approx(ends, rel=0.01)
    assert (online.D.mean(), online.t0.mean()) == pytest.approx((30 * 4.635, 30 * 0.525), rel=0.03)


def test_generated_set_grows_with_the_load_and_the_cluster():
    assert len(generate("offline", 0, 0.29, 100)) == 29
    assert len(generate("online", 0, 3, 100)) == 340


@pytest.mark.parametrize(
    "asked",
    [("daily", 0), ("online", -1), ("online", 0, np.nan), ("offline", 0, 1e-9), ("online", 0, 99)],
)
def test_set_that_cannot_be_generated_is_refused(asked):
    with pytest.raises(BadJobs):
        generate(*asked)
