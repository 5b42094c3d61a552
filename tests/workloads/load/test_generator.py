"""The load generator against the stand-in server. Times are held only to their lower bounds."""

import errno
import os
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise

import pytest

from benchmarks.workloads.script_stage import script_text
from benchmarks.workloads.scripts import load_connection, load_driver
from benchmarks.workloads.scripts.load_generator import FILES, CannotDrive, Generator
from benchmarks.workloads.scripts.load_terms import Cause, Load, Targets
from tests.standin.model_server import running

USUAL = {"model": "m", "requests": 6, "concurrency": 2, "prompt_tokens": 40, "output_tokens": 8}


@contextmanager
def warmed(behaviour=(), **terms):
    """The server, and a function that drives it with changes to the load."""
    with running(**{"ttft_ms": 0, "tpot_ms": 0, **dict(behaviour)}) as server:
        load = Load(server.url, **USUAL | terms)
        generator = Generator(load)
        generator.warm_up()

        def drive(give_up_at=None, on_in_flight=None, **changes):
            return generator.drive(replace(load, **changes), on_in_flight, give_up_at)

        yield server, drive


def causes(report):
    return [request.failure.cause for request in report.requests if request.failure]


def test_sends_exactly_its_requests_at_its_concurrency():
    with warmed({"ttft_ms": 5, "tpot_ms": 1}) as (server, drive):
        before, counts = len(server.bodies), []
        report = drive(on_in_flight=counts.append)
    assert (len(server.bodies) - before, len(report.requests), causes(report)) == (6, 6, [])
    assert (counts[0], max(counts), counts[-1]) == (2, 2, 0)
    assert server.most_at_once <= 2
    assert report.metrics["ttft_p50"] > 4
    assert report.metrics["e2e_p50"] > 11
    assert report.metrics["output_throughput"] == pytest.approx(48 / report.duration_s)
    assert (server.bodies[-1]["temperature"], server.bodies[-1]["ignore_eos"]) == (0, True)


@pytest.mark.parametrize(("template", "each", "asked"), [(7, 1, 40), (30, 3, 300), (0, 1, 300_000)])
def test_prompts_have_the_length_that_the_server_counts(template, each, asked):
    behaviour = {"template_tokens": template, "tokens_per_word": each}
    with warmed(behaviour, prompt_tokens=asked, requests=1) as (_, drive):
        assert drive().prompt_tokens == asked


def test_no_two_prompts_of_a_server_begin_alike():
    with warmed() as (server, drive):
        drive(), drive()
    assert len({prompt.split()[0] for prompt in server.prompts}) == len(server.prompts) > 12


def test_seed_decides_the_prompts():
    def prompts(seed):
        with warmed(seed=seed) as (server, drive):
            drive()
        return set(server.prompts)

    assert prompts(1) == prompts(1)
    assert prompts(1).isdisjoint(prompts(2))


def test_prompts_share_their_prefix_and_no_more():
    with warmed({"tokens_per_word": 2}, prompt_tokens=101, shared_prefix_tokens=60) as (
        server,
        drive,
    ):
        assert drive().prompt_tokens == 101
    prompts = [prompt.split() for prompt in server.prompts[-7:]]  # one is of the warm-up
    assert len({tuple(prompt[:30]) for prompt in prompts}) == 1
    assert len({prompt[30] for prompt in prompts}) == 7


def test_given_prompts_are_all_used_and_never_sent_alike():
    given = ["Why?", "Écris un poème.", "One\nTwo"]
    with warmed(prompts=given) as (server, drive):
        assert "unlike_the_load" not in dict(drive().doubts)
    assert sorted(prompt.partition("\n\n")[2] for prompt in server.prompts[-6:]) == sorted(
        given * 2
    )
    assert len({prompt.split()[0] for prompt in server.prompts}) == len(server.prompts)


def test_arrivals_are_poisson_at_exactly_the_rate():
    times = load_driver.arrivals_s(2001, 50, seed=3)
    gaps = [later - earlier for earlier, later in pairwise(times)]
    assert (times[0], times[-1]) == (0, pytest.approx(40))
    assert statistics.stdev(gaps) == pytest.approx(1 / 50, rel=0.1)
    assert times == load_driver.arrivals_s(2001, 50, 3) != load_driver.arrivals_s(2001, 50, 4)


def test_at_a_rate_the_servers_queue_shows():
    with warmed({"ttft_ms": 10, "slots": 1}) as (_, drive):
        report = drive(concurrency=None, rate=10_000, requests=10)
    assert [one.due_s for one in report.requests] == pytest.approx(
        load_driver.arrivals_s(10, 10_000, 0), abs=1e-6
    )
    assert report.metrics["ttft_p99"] > 90


def test_at_a_rate_a_late_send_counts_and_is_noticed():
    pauses_s = iter([0.2])
    with warmed() as (_, drive):
        report = drive(
            concurrency=None, rate=50, on_in_flight=lambda _: time.sleep(next(pauses_s, 0))
        )
    last = report.requests[-1]
    assert last.ttft_ms >= last.late_ms >= 100
    assert "generator_limited" in dict(report.doubts)


def test_tokens_are_counted_by_the_server_and_not_by_chunks():
    with warmed({"tokens_per_chunk": 4, "tpot_ms": 1}) as (_, drive):
        report = drive()
    one = report.requests[0]
    assert (one.chunks, one.output_tokens) == (2, 8)
    assert one.tpot_ms == pytest.approx((one.e2e_ms - one.ttft_ms) / 7)
    assert any("4.0 tokens" in remark for remark in report.remarks)


@pytest.mark.parametrize(
    ("behaviour", "tokens", "is_doubted"),
    [
        ({"done": False}, 8, False),
        ({"holds_open": True}, 8, False),
        ({"usage": False}, 8, True),
        ({"most_tokens": 1}, 1, True),
    ],
)
def test_unusual_ending_is_no_failure(behaviour, tokens, is_doubted):
    with warmed(behaviour, requests=2) as (_, drive):
        report = drive()
    assert (causes(report), report.output_tokens) == ([], tokens)
    assert ("unlike_the_load" in dict(report.doubts)) == is_doubted
    assert ("tpot_p50" in report.metrics) == (tokens > 1)


@pytest.mark.parametrize(
    "refused", [("ignore_eos",), ("stream_options", "min_tokens"), ("max_tokens", "temperature")]
)
def test_only_refused_options_are_left_out(refused):
    with warmed({"refuses": refused}) as (server, drive):
        report = drive()
    options = {"ignore_eos", "stream_options", "min_tokens", "max_tokens", "temperature"}
    assert (causes(report), report.output_tokens) == ([], 8)
    assert options - server.bodies[-1].keys() == set(refused)
    assert any(refused[-1] in remark for remark in report.remarks)


@pytest.mark.parametrize(
    ("fault", "cause"), [("status", Cause.STATUS), ("error", Cause.STREAM), ("drop", Cause.DROPPED)]
)
def test_failures_are_counted_and_never_sent_again(fault, cause):
    with warmed({"faults": (fault, "", "")}) as (server, drive):
        before = len(server.bodies)
        report = drive()
    assert (causes(report), len(server.bodies) - before) == ([cause] * 2, 6)
    assert report.metrics["output_throughput"] <= 4 * 8 / report.duration_s
    assert "ignore_eos" in server.bodies[-1]


@pytest.mark.parametrize("fault", ["stall", "silence"])
def test_server_that_falls_silent_is_not_waited_for_request_by_request(fault):
    with warmed() as (server, drive):
        server.behaviour.faults = (
            ("silence",) if fault == "silence" else ("stall", *["silence"] * 9)
        )
        server.bodies.clear()
        report = drive(requests=50, concurrency=1, stall_s=0.05)
    assert set(causes(report)) == {Cause.STALLED, Cause.NOT_SENT}
    assert (report.metrics["failed_requests"], report.metrics["goodput"]) == (50, 0)


@pytest.mark.slow
def test_request_in_a_moving_queue_has_not_stalled():
    with warmed({"tpot_ms": 20, "slots": 1}) as (_, drive):
        report = drive(requests=20, concurrency=20, stall_s=2)
    assert (causes(report), report.metrics["ttft_p99"] > 2000) == ([], True)


def test_gives_up_once_the_targets_cannot_hold_and_leaves_the_server_idle():
    with warmed({"ttft_ms": 5}) as (server, drive):
        report = drive(99, requests=10_000, concurrency=20, targets=Targets(ttft_ms=1))
        assert (report.gave_up, report.holds(99), causes(report)) == (True, False, [])
        assert 100 < len(report.requests) < 10_000
        assert len(server.timings) == len(server.bodies)
        report = drive(99, targets=Targets(ttft_ms=600_000))
        assert (report.gave_up, report.holds(99), len(report.requests)) == (False, True, 6)


def test_lack_of_open_files_delays_requests_and_is_not_blamed_on_the_server(monkeypatch):
    opened, connect = [], load_connection.connect

    def two_at_most(*arguments):
        if sum(one.socket.fileno() >= 0 for one in opened) == 2:
            raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))
        opened.append(connect(*arguments))
        return opened[-1]

    with warmed() as (_, drive):
        monkeypatch.setattr(load_connection, "connect", two_at_most)
        report = drive(concurrency=6)
    assert (len(report.requests), causes(report)) == (6, [])
    assert "open files" in dict(report.doubts)["generator_limited"]


def test_server_that_has_gone_fails_every_request():
    with warmed() as (_, drive):
        pass
    assert causes(drive()) == [Cause.UNREACHABLE] * 6


def test_warm_up_that_gets_no_answer_says_why():
    with pytest.raises(CannotDrive, match="503: Overloaded"), warmed({"faults": ("status",)}):
        pass


def test_its_files_alone_drive_a_server(tmp_path):
    for name in FILES:
        (tmp_path / name).write_text(script_text(name))
    code = (
        "import sys; from load_generator import *; load = Load(sys.argv[1], 'm', 3, 1);"
        "generator = Generator(load); generator.warm_up();"
        "print(generator.drive(load).output_tokens)"
    )
    with running(ttft_ms=0, tpot_ms=0) as server:
        command = [sys.executable, "-S", "-c", code, server.url]
        assert subprocess.check_output(command, cwd=tmp_path, text=True) == "128.0\n"
