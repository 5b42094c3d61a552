"""Reading an answer's bytes. Each piece is fed one second after the one before."""

import json

import pytest

from benchmarks.workloads.scripts.load_answer import Answer, BadAnswer
from benchmarks.workloads.scripts.load_terms import Cause

HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n"
DONE = b"data: [DONE]\n\n"


def event(data):
    return f"data: {json.dumps(data, ensure_ascii=False)}\n\n".encode()


def chunk(finish=None, **delta):
    return event({"choices": [{"delta": delta, "finish_reason": finish}]})


def usage(tokens, **more):
    return event({"choices": [], "usage": {"completion_tokens": tokens, **more}})


def read(*pieces, asked=100):
    answer = Answer(asked)
    for second, piece in enumerate(pieces, 1):
        answer.feed(piece, second)
    return answer, answer.close(len(pieces) + 1)


def in_http_chunks(body, size):
    pieces = [*(body[at : at + size] for at in range(0, len(body), size)), b""]
    framed = b"".join(b"%X;note\r\n%s\r\n" % (len(piece), piece) for piece in pieces)
    return b"HTTP/1.1 200 OK\r\ntransfer-encoding: Chunked\r\n\r\n" + framed


def test_first_token_is_the_first_chunk_with_text():
    empty = [chunk(role="assistant"), chunk(content=""), chunk(content=None), b": ping\n\n"]
    empty += [event({"choices": []}), event({"choices": [{"delta": None}]}), b"data:\n\n"]
    answer, failure = read(HEAD, *empty, chunk(content=" "), chunk(), chunk("stop", content="b"))
    assert (failure, answer.first_at, answer.chunks, answer.gaps_us) == (None, 9, 2, [2_000_000])


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning"])
def test_reasoning_is_output_too(field):
    answer, _ = read(HEAD, chunk(content="", **{field: "Hm"}), chunk("stop", content="a"))
    assert (answer.first_at, answer.chunks) == (2, 2)


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
@pytest.mark.parametrize("http_chunk", [None, 1, 7, 10_000])
@pytest.mark.parametrize("read_size", [1, 5, 10_000])
def test_answer_reads_alike_however_it_is_split(line_end, http_chunk, read_size):
    body = chunk(content="é\u2028") + b'data:{"choices":\ndata: [{"delta": {"content": "b"}}]}\n\n'
    body = (body + chunk("length") + usage(3, prompt_tokens=9) + DONE).replace(b"\n", line_end)
    whole = in_http_chunks(body, http_chunk) if http_chunk else HEAD + body
    answer, failure = read(*(whole[at : at + read_size] for at in range(0, len(whole), read_size)))
    assert (failure, answer.chunks, answer.output_tokens, answer.prompt_tokens) == (None, 2, 3, 9)
    assert (answer.done, answer.http.ended) == (True, bool(http_chunk))


@pytest.mark.parametrize("ending", [chunk("stop"), DONE, usage(1), b"data: [DONE]"])
def test_any_sign_of_the_end_completes_an_answer(ending):
    assert read(HEAD, chunk(content="a"), ending)[1] is None


def test_answer_that_just_stops_is_whole_only_with_all_its_tokens():
    pieces = (HEAD, chunk(content="a"), chunk(content="b"))
    assert read(*pieces, asked=2)[1] is None
    assert read(*pieces, asked=3)[1].cause is Cause.DROPPED
    assert read(*pieces, b'data: {"choi', asked=3)[1].cause is Cause.DROPPED
    assert read()[1].cause is Cause.DROPPED


def test_answer_ends_at_its_last_token_whether_or_not_that_has_text():
    pieces = (HEAD, chunk(content="a"), chunk(content="b"), chunk("stop"))
    assert read(*pieces, usage(2), DONE)[0].last_token_at == 3
    assert read(*pieces, usage(3), DONE)[0].last_token_at == 4


def test_answer_with_no_text_has_failed():
    assert read(HEAD, chunk(role="assistant"), chunk("stop"), DONE)[1].cause is Cause.EMPTY


def test_count_of_zero_is_no_count():
    assert read(HEAD, chunk("stop", content="a"), usage(0))[0].output_tokens is None


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (event({"error": {"message": "Out of \x1bmemory"}}), "Out of memory"),
        (event({"error": "Out of memory"}), "Out of memory"),
        (event({"object": "error", "message": "Out of memory"}), "Out of memory"),
        (b'error: {"message": "Out of memory"}\n\n', "Out of memory"),
        (b'event: error\ndata: {"message": "Out of memory"}\n\n', "Out of memory"),
        (chunk("abort"), "abort"),
        (b'data: {"error": "a "quote""}\n\n', "not JSON"),
        (event([1]), "no chat completion"),
        pytest.param(b"data: " + b"x" * 2**22, "longer than", id="endless line"),
        pytest.param(chunk(content="a") * 1500, "far past", id="endless answer"),
    ],
)
def test_error_in_mid_stream_is_no_success_though_done_follows(bad, words):
    with pytest.raises(BadAnswer, match=words):
        read(HEAD, chunk(content="a"), bad, DONE)


def test_error_status_brings_the_servers_reason():
    body = b'{"error": {"message": "Too long"}}'
    answer, failure = read(b"HTTP/1.1 400 Bad\r\nContent-Length: %d\r\n\r\n" % len(body), body)
    assert (failure.status, failure.text, answer.http.ended) == (400, "HTTP 400: Too long", True)


@pytest.mark.parametrize(
    ("whole", "words"),
    [
        (HEAD + b'{"choices": [{"message": {"content": "a"}}]}', "no stream"),
        (b"-ERR unknown command\r\n", "not HTTP"),
        (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n-5\r\nabc", "chunks are broken"),
    ],
)
def test_answer_of_another_kind_is_named(whole, words):
    with pytest.raises(BadAnswer, match=words):
        read(whole)
