"""What the page, the answer and the workbook of a run on several cards tell of each."""

import csv
import io

import pytest
from openpyxl import load_workbook

from benchmarks.analysis import telemetry
from benchmarks.analysis.intervals import Estimate, MetricResult
from benchmarks.analysis.measurements import Part
from benchmarks.metrics import Better, Metric
from benchmarks.models import Stack, TelemetryBlock
from benchmarks.models.streams import store
from benchmarks.web.breakdowns import Breakdowns
from portal.client import display
from tests.standin.profiles import server
from tests.support.cast import browser_of, script_of
from tests.support.results import end_with, measured, next_trial

CARDS = server(cards=3)
IDS = [card.uuid for card in CARDS]


@pytest.fixture
def lab(lab):
    return lab.with_only(*CARDS)


def answer_of(yard, run):
    return script_of(yard.owner).get(f"/api/v1/runs/{run.pk}").json()


def probe(yard, workload, metrics, environment=(), **fields):
    Stack.objects.get_or_create(name="simulated-pytorch", defaults=yard.lab.pytorch_stack())
    fields |= {"stack": "simulated-pytorch", "batch_size": None, "gpu_model": "H100"}
    return measured(yard, metrics, how={"environment": environment}, topology=workload, **fields)


def write_readings(trial, rank, offset, count):
    samples = [
        dict.fromkeys(telemetry.FIELDS, 0) | {"time": at, "power_w": 100 + rank}
        for at in range(offset, offset + count)
    ]
    store(
        [
            TelemetryBlock.of(
                trial, offset, telemetry.columns_of(samples), telemetry.readings_of(rank)
            )
        ]
    )


def own_steps(*seconds):
    parts = [{"metric": "rank_step_s", "value": s, "gpu": rank} for rank, s in enumerate(seconds)]
    return {"parts": parts}


def test_slowest_rank_is_named_from_the_mean_of_the_trials(yard, capsys):
    trials = (100, own_steps(0.11, 0.1, 0.1)), (100, own_steps(0.09, 0.1, 0.14))
    run = measured(yard, *trials, gpu_model="+".join(reversed(IDS)))
    answer = answer_of(yard, run)
    slowest = answer["slowest_rank"]
    assert (slowest["rank"], slowest["device"], slowest["lag"]) == (2, IDS[0], pytest.approx(0.2))
    assert [part["value"] for part in answer["parts"]] == pytest.approx([0.1, 0.1, 0.12])
    assert (answer["batch_size"], answer["global_batch_size"]) == (8, 24)
    page = browser_of(yard.owner).get(run.get_absolute_url())
    assert page.context["view"].cards.slowest_name == "GPU 0"
    assert [f'href="/devices/{card}/"' in page.text for card in IDS] == [True] * 3
    display.run(answer)
    assert "Slowest rank: 2, 20.0%" in capsys.readouterr().out


def test_live_charts_follow_each_card_from_its_own_offset(yard):
    trial = yard.assigned(gpu_model="H100", gpus=3)
    for rank, count in enumerate((3, 2, 1)):
        write_readings(trial, rank, 0, count)
    query = {"source": trial.job, "samples": 3, "samples.1": 1}
    news = browser_of(yard.owner).get(f"/runs/{trial.run_id}/live/", query).json()["telemetry"]
    each = [news, *news["further_cards"]]
    assert [(one["columns"]["power_w"], one["offset"], one["replace"]) for one in each] == [
        ([], 3, False),
        ([101], 2, False),
        ([102], 1, True),
    ]
    assert news["card_names"] == ["GPU 0", "GPU 1", "GPU 2"]


def test_exports_have_every_card(yard):
    request = yard.submit(gpu_model="H100", gpus=3)
    trial = next_trial(yard)
    for rank in range(3):
        write_readings(trial, rank, 0, 2)
    own = {"method": "told", "items_per_step": 24, "steps": {}, "timed_s": 20}
    by_device = {card: {**own, "energy_j": 1000.0 + rank} for rank, card in enumerate(IDS)}
    further = {"further_devices": ", ".join(IDS[1:])}
    end_with(trial, 100, further, by_device=by_device, **own_steps(0.1, 0.2, 0.3))

    def export(extension):
        return script_of(yard.owner).get(f"/api/v1/requests/{request.pk}/export.{extension}")

    book = load_workbook(io.BytesIO(export("xlsx").getvalue()))

    def columns(sheet, *names):
        header, *rows = book[sheet].values
        return [tuple(row[header.index(name)] for name in names) for row in rows]

    assert columns("Telemetry", "Rank", "Power (W)")[::2] == [(0, 100), (1, 101), (2, 102)]
    cards = columns("Cards", "Device id", "Energy while timed (J)")
    assert cards == list(zip(IDS, (1000, 1001, 1002), strict=True))
    assert columns("Parts", "Rank", "Mean over trials", "Unit")[2] == (2, 0.3, "s")
    [row] = csv.DictReader(io.StringIO(export("csv").getvalue().decode("utf-8-sig")))
    assert (row["Device ids"].split(", "), row["Global batch size"]) == (IDS, "24")


def test_probe_shows_its_share_of_the_peak_at_its_own_precision(yard):
    run = probe(yard, "gemm", {"compute": 791.52}, precision="bf16")
    answer = answer_of(yard, run)
    assert answer["peaks"] == {"compute": {"value": 989.4, "share": pytest.approx(0.8)}}
    assert answer["global_batch_size"] is None
    assert "80% of peak" in display.value_of(answer, "compute")
    assert "80.0%" in browser_of(yard.owner).get(run.get_absolute_url()).text


def test_sum_over_cards_is_held_against_all_their_peaks_and_a_count_is_whole(yard):
    metrics = {"sustained_compute": 1484.1, "wrong_results": 3}
    run = probe(yard, "burn_in", metrics, {"precision": "bf16"}, gpus=3)
    answer = answer_of(yard, run)
    assert {name: one["share"] for name, one in answer["peaks"].items()} == {
        "sustained_compute": pytest.approx(0.5)
    }
    assert display.value_of(answer, "wrong_results") == "3"
    assert '"wrong_results-value">3<' in browser_of(yard.owner).get(run.get_absolute_url()).text


def test_registered_metric_with_a_probes_name_has_no_peak(yard):
    yard.register(metrics=[{"name": "compute", "unit": "TFLOP/s", "better": "higher"}])
    run = measured(yard, {"compute": 5.0}, topology="own", batch_size=None, gpu_model="H100")
    assert answer_of(yard, run)["peaks"] == {}


@pytest.mark.parametrize(("better", "shades"), [(Better.HIGHER, [0, 75]), (Better.LOWER, [75, 0])])
def test_heat_map_shades_a_pair_by_its_distance_from_the_best(better, shades):
    results = {"link": MetricResult(Metric("link", "GB/s", better), Estimate(100, 1))}
    parts = [Part("link", 400, 0, 1), Part("link", 100, 1, 0)]
    [heat_map] = Breakdowns(parts, results, ["GPU 4", "GPU 6"]).heat_maps
    (_, (to_itself, there)), (sender, (back, _)) = heat_map.rows
    assert (to_itself, there.text, sender, back.text) == (None, "400", "GPU 6", "100")
    assert [there.shortfall_pct, back.shortfall_pct] == shades


def test_sizes_make_a_curve_and_a_part_without_a_place_is_counted():
    parts = [Part("bus", 9, size_bytes=2**30), Part("bus", 1, size_bytes=1536), Part("bus", 2)]
    shown = Breakdowns(parts, {}, ["GPU 0"])
    points = [(point.size, point.value) for point in shown.curves[0].points]
    assert (points, shown.left_out) == ([("1.5 KiB", 1), ("1 GiB", 9)], 1)


def test_cards_page_has_its_own_part_of_a_run_on_several(yard):
    parts = [{"metric": "training_throughput", "value": 30 + at, "gpu": at} for at in range(3)]
    how = {"parts": parts, "environment": {"further_devices": ", ".join(IDS[1:])}}
    measured(yard, 93, how=how, gpu_model="H100", gpus=3)
    [row] = browser_of(yard.owner).get(f"/devices/{IDS[0]}/").context["runs"]
    assert (row.headline.value, row.own) == (93, 30)
