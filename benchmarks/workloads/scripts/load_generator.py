"""Puts load on a server of OpenAI's chat completions, and times its answers.

    generator = Generator(load)
    generator.warm_up()
    report = generator.drive(load)

It needs only the standard library, so that it runs beside any server, in that server's image.
"""

from __future__ import annotations

import json
import resource
import statistics
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Iterator, Sequence

if TYPE_CHECKING or __package__:
    from benchmarks.workloads.scripts import (
        load_connection,
        load_driver,
        load_prompts,
        load_report,
        load_terms,
    )
else:
    import load_connection
    import load_driver
    import load_prompts
    import load_report
    import load_terms

# What a stack needs of this folder.
FILES = tuple(
    f"load_{name}.py"
    for name in (
        *("answer", "connection", "driver", "exchange", "figures"),
        *("generator", "prompts", "report", "terms"),
    )
)
Load = load_terms.Load
Targets = load_terms.Targets
Report = load_report.Report

_OPTIONS = ("stream_options", "ignore_eos", "min_tokens", "temperature")
_REFUSALS = (400, 413, 422)
_WRONG_ADDRESS = (301, 302, 307, 308, 401, 403, 404, 405)  # or the wrong key or model
_SILENCES = (load_terms.Cause.UNREACHABLE, load_terms.Cause.STALLED)
_ATTEMPTS = 4
_PROBE_TOKENS = 8  # a reasoning model begins with a few that have no text
_WARM_TOKENS = 16
_WARM_AT_A_RATE = 2  # requests at once
_MOST_PROBE_WORDS = 256
_MOST_FILES = 65_536


class CannotDrive(Exception):
    """The server answered no request of the warm-up."""

    def __init__(self, url: str, failure: load_terms.Failure) -> None:
        super().__init__(f"A request to {url} {failure.cause.value}: {failure.text}")
        self.failure = failure

    @property
    def is_callers_fault(self) -> bool:
        """Whether the URL, the key, the model or a length is wrong, rather than the server."""
        is_unreachable = self.failure.cause is load_terms.Cause.UNREACHABLE
        return is_unreachable or self.failure.status in (*_REFUSALS, *_WRONG_ADDRESS)


class Generator:
    """Drives one server with any number of loads, and never sends a prompt twice.

    Its own load gives the server, the seed and the shape of the warm-up. A URL or a key that
    cannot be used raises ValueError.
    """

    def __init__(self, load: load_terms.Load) -> None:
        self._load = load
        self._endpoint = load_connection.Endpoint(load.url, load.api_key)
        self._prompts = load_prompts.Prompts(load.seed)
        self._options: Sequence[str] = _OPTIONS
        self._limit_field = "max_tokens"
        self._connects_s: list[float] = []  # to the idle server

    def warm_up(self) -> None:
        """Learns which options the server takes and how it counts. Raises CannotDrive."""
        _allow_many_files()
        try:
            self._endpoint.locate()
        except OSError as error:
            failure = load_terms.Failure(load_terms.Cause.UNREACHABLE, error.strerror or str(error))
            raise CannotDrive(self._endpoint.url, failure) from None
        tag_tokens = self._agree_on_options().prompt_tokens
        if tag_tokens:
            # Short enough to fit the context even if each letter is a token.
            words = 2 * load_prompts.TAG_WORDS + self._load.prompt_tokens // 8
            words = min(words, _MOST_PROBE_WORDS)
            self._prompts.calibrate(tag_tokens, words, self._probe(words).prompt_tokens or 0)
        counts = [one.prompt_tokens for one in self._rehearse() if one.prompt_tokens]
        if tag_tokens and counts and not self._load.prompts:
            words = self._prompts.words_for(self._load)
            self._prompts.calibrate(tag_tokens, words, statistics.fmean(counts))

    def drive(
        self,
        load: load_terms.Load,
        on_in_flight: load_driver.OnInFlight | None = None,
        give_up_at: int | None = None,
    ) -> load_report.Report:
        """Times a load, after `warm_up`. It returns when no request is in flight.

        `on_in_flight` gets their number four times a second, and may raise to end the load. With
        `give_up_at`, no more are sent once that percentile can no longer hold the targets.
        """
        recording = self._run(load, self._prompts.of_load(load), on_in_flight, give_up_at)
        refused = [option for option in _OPTIONS if option not in self._options]
        return load_report.report_of(load, recording, refused, self._prompts.template_tokens)

    def _agree_on_options(self) -> load_terms.Request:
        """Tries each by itself, because a refusal may name none of them, or quote them all."""
        try:
            return self._probe()
        except CannotDrive as error:
            if error.failure.cause in _SILENCES or error.failure.status in _WRONG_ADDRESS:
                raise
        taken: list[str] = []
        self._options = ()
        try:
            answered = self._probe()
        except CannotDrive as error:
            if "max_completion_tokens" not in error.failure.text:
                raise
            self._limit_field = "max_completion_tokens"
            answered = self._probe()
        for option in _OPTIONS:
            self._options = [*taken, option]
            with suppress(CannotDrive):
                answered = self._probe()
                taken.append(option)
        self._options = taken
        return answered

    def _probe(self, words: int = load_prompts.TAG_WORDS) -> load_terms.Request:
        tokens = min(self._load.output_tokens, _PROBE_TOKENS)
        load = replace(self._load, requests=1, concurrency=1, rate=None, output_tokens=tokens)
        [answered] = self._until_answered(load, iter(lambda: self._prompts.of_words(words), None))
        self._connects_s.append(answered.connect_ms / 1000)
        return answered

    def _rehearse(self) -> list[load_terms.Request]:
        """One round of the real prompts, which also leaves a shared prefix in the cache."""
        count = min(self._load.concurrency or _WARM_AT_A_RATE, self._load.requests)
        tokens = min(self._load.output_tokens, _WARM_TOKENS)
        load = replace(
            self._load, requests=count, concurrency=count, rate=None, output_tokens=tokens
        )
        return self._until_answered(load, self._prompts.of_load(load))

    def _until_answered(
        self, load: load_terms.Load, prompts: Iterator[str]
    ) -> list[load_terms.Request]:
        """A server that fails some requests can still be measured, so a failure is tried again."""
        failures: list[load_terms.Failure] = []
        while len(failures) < _ATTEMPTS:
            recording = self._run(load, prompts)
            if recording.succeeded:
                return recording.succeeded
            failures.append(recording.failures[0])
            is_refused = failures[-1].status in (*_REFUSALS, *_WRONG_ADDRESS)
            stalls = sum(failure.cause is load_terms.Cause.STALLED for failure in failures)
            if stalls > 1 or (is_refused and len(failures) > 1):
                break
        raise CannotDrive(self._endpoint.url, failures[-1])

    def _run(
        self,
        load: load_terms.Load,
        prompts: Iterator[str],
        on_in_flight: load_driver.OnInFlight | None = None,
        give_up_at: int | None = None,
    ) -> load_terms.Recording:
        messages = (self._message(load, prompt) for prompt in prompts)
        usual_connect_s = min(self._connects_s, default=0.0)
        return load_driver.Driver(
            self._endpoint, load, messages, usual_connect_s, on_in_flight, give_up_at
        ).run()

    def _message(self, load: load_terms.Load, prompt: str) -> bytes:
        options = {
            "stream_options": {"include_usage": True},
            "ignore_eos": True,
            "min_tokens": load.output_tokens,
            "temperature": 0,  # servers' own defaults differ
        }
        body = {
            "model": load.model,
            "messages": [{"role": "user", "content": prompt}],
            "stream": True,
            self._limit_field: load.output_tokens,
            **{name: options[name] for name in self._options},
        }
        return self._endpoint.message(json.dumps(body).encode())


def _allow_many_files() -> None:
    """Each request in flight is an open file, and the usual soft limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _MOST_FILES if hard == resource.RLIM_INFINITY else min(hard, _MOST_FILES)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):  # a shortage is then reported as a doubt
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
