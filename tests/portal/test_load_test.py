"""`benchyard load-test`, against the stand-in server."""

import json
import ssl
import subprocess
import sys

import pytest

from benchmarks.answers.runs import Metric
from portal import cli
from tests.standin.model_server import running
from tests.support.needs import free_port, program

USUAL = "--model m --requests 5 --output-tokens 4"


@pytest.fixture
def server():
    with running(ttft_ms=1, tpot_ms=0.1) as server:
        yield server


@pytest.fixture
def load_test(monkeypatch, capsys):
    """Gives the exit status, the output and the errors."""

    def call(url, options="--concurrency 2 --json"):
        monkeypatch.setattr(
            sys, "argv", ["benchyard", "load-test", url, *f"{USUAL} {options}".split()]
        )
        with pytest.raises(SystemExit) as ended:
            cli.main()
        return ended.value.code, *capsys.readouterr()

    return call


@pytest.mark.parametrize("load", ["--concurrency 2", "--rate 500"])
def test_answers_with_metrics_as_a_run_does(server, load_test, load):
    status, output, said = load_test(server.url, f"{load} --prompt-tokens 30 --json")
    answer = json.loads(output)
    metrics = {name: Metric(**fields) for name, fields in answer["metrics"].items()}
    assert (status, answer["requests"], answer["prompt_tokens"], len(metrics)) == (0, 5, 30, 16)
    assert (metrics["ttft_p99"].unit, metrics["ttft_p99"].better) == ("ms", "lower")
    assert (metrics["failed_requests"].value, metrics["goodput"].interval) == (0, None)
    assert (answer["too_few_for"], "p99" in said) == ([90, 99], True)


def test_prints_tables_for_people(server, load_test):
    status, output, _ = load_test(server.url, "--concurrency 1 --ttft-target-ms 0.001")
    rows = {line.split("  ")[0]: line.split()[-2:] for line in output.splitlines()}
    assert (status, rows["goodput"], rows["Time to first token"][1]) == (
        0,
        ["0", "requests/s"],
        "ms",
    )


def test_second_call_sends_other_prompts_unless_it_is_given_the_seed(server, load_test):
    def prompts(options=""):
        server.bodies.clear()
        output = load_test(server.url, f"--concurrency 1 --json {options}")[1]
        return json.loads(output)["seed"], server.prompts

    seed, first = prompts()
    assert {one[:19] for one in first}.isdisjoint(one[:19] for one in prompts()[1])
    assert prompts(f"--seed {seed}")[1] == first


@pytest.mark.parametrize("path", ["", "/", "/v1", "/v1/", "/v1/chat/completions"])
def test_takes_a_url_with_or_without_its_route(server, load_test, path):
    assert load_test(f"{server.url}/lab{path}?v=1")[0] == 0
    assert set(server.paths) == {"/lab/v1/chat/completions?v=1"}


def test_takes_prompts_from_a_file(server, load_test, tmp_path):
    (tmp_path / "prompts.txt").write_bytes("Où?\r\n".encode("utf-8-sig"))
    assert load_test(server.url, f"--rate 500 --dataset {tmp_path}/prompts.txt")[0] == 0
    assert server.prompts[-1].endswith("\n\nOù?")


def test_key_comes_from_the_environment_and_is_never_printed(server, load_test, monkeypatch):
    server.behaviour.api_key = "right-secret"
    monkeypatch.setenv("BENCHYARD_LOAD_TEST_KEY", "wrong-secret")
    status, output, said = load_test(server.url)
    assert (status, output, "secret" in said) == (2, "", False)
    assert "BENCHYARD_LOAD_TEST_KEY" in said
    monkeypatch.setenv("BENCHYARD_LOAD_TEST_KEY", "right-secret\n")
    assert load_test(server.url)[0] == 0


def test_https_needs_a_certificate_that_is_trusted(load_test, tmp_path, monkeypatch):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=lab -addext subjectAltName=IP:127.0.0.1"
    command = [program("openssl"), *request.split(), "-out", certificate, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with running(tls, ttft_ms=1, tpot_ms=0.1) as server:
        status, _, said = load_test(server.url)
        assert (status, "certificate" in said, server.bodies) == (2, True, [])
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        status, output, _ = load_test(server.url, "--concurrency 2 --prompt-tokens 9000 --json")
    answer = json.loads(output)
    assert (status, answer["prompt_tokens"], answer["output_tokens"]) == (0, 9000, 4)


@pytest.mark.parametrize(
    ("faults", "status", "failed"),
    [(("", "", "", "", "drop"), 0, 1), (("status", "error", ""), 1, 4)],
)
def test_fails_only_if_most_requests_do(server, load_test, faults, status, failed):
    server.behaviour.faults = faults
    found, output, said = load_test(server.url, "--concurrency 1 --json")
    assert (found, json.loads(output)["metrics"]["failed_requests"]["value"]) == (status, failed)
    assert f"{failed} of 5" in said


def test_server_that_answers_nothing_is_a_failure_and_a_wrong_model_is_bad_input(server, load_test):
    server.behaviour.faults = ("status",)
    status, output, said = load_test(server.url)
    assert (status, output, "Overloaded" in said) == (1, "", True)
    server.behaviour.model = "other"
    status, _, said = load_test(server.url)
    assert (status, "No model m" in said) == (2, True)


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("127.0.0.1:{port}", "http://"),
        ("http://127.0.0.1:{port}", "refused"),
        ("http://127.0.0.1:eighty", "Port"),
        ("http://me:secret@127.0.0.1:{port}", "password"),
    ],
)
def test_bad_url_is_named(load_test, url, words):
    status, output, said = load_test(url.format(port=free_port()))
    assert (status, output, words in said, "secret" in said) == (2, "", True, False)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("", "either"),
        ("--rate 1 --concurrency 1", "either"),
        ("--rate 0", "0.001"),
        ("--rate nan", "--rate"),
        ("--rate 1 --stall-s 0", "above 0"),
        ("--rate 1 --prompt-tokens 9 --shared-prefix-tokens 9", "make it less"),
        ("--rate 1 --prompt-tokens 9 --dataset a.txt", "not both"),
        ("--rate 1 --dataset absent.txt", "Cannot read"),
    ],
)
def test_bad_options_send_nothing(server, load_test, options, words):
    status, _, said = load_test(server.url, options)
    assert (status, words in said, server.paths) == (2, True, [])
