"""Each form of compression is read, and none gets around the limits."""

import gzip
import random
import zlib

import pytest

from gateway.net.errors import EgressError
from gateway.net.inflater import inflater_for
from tests.sockets import LAST_CHUNK, STREAM_HEAD, as_bytes, chunked, frame, http_answer, nothing_is_held
from tests.upstream.wire import R1

TASK = as_bytes(R1.task())
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
EMPTY_MEMBER = gzip.compress(b"")


def raw_deflate(data, level=6):
    return zlib.compress(data, level, wbits=-15)


def members(data, size):
    return b"".join(gzip.compress(data[start : start + size]) for start in range(0, len(data), size))


def encoded(head, coding):
    return head[:-2] + f"Content-Encoding: {coding}\r\n\r\n".encode()


def inflated(coding, body, read_bytes, step_bytes):
    inflater, pieces = inflater_for([(b"content-encoding", coding.encode())]), []
    for start in range(0, len(body), read_bytes):
        inflater.pending += body[start : start + read_bytes]
        pieces.append(inflater.step(step_bytes))
        while inflater.pending or len(pieces[-1]) == step_bytes:
            pieces.append(inflater.step(step_bytes))
    assert max(map(len, pieces)) <= step_bytes
    return b"".join(pieces)


FORMS = {
    "members": ("gzip", lambda data: members(data, len(data) // 3)),
    "empty members": ("x-gzip", lambda data: EMPTY_MEMBER + gzip.compress(data) + EMPTY_MEMBER),
    "padding": ("GZip", lambda data: gzip.compress(data) + bytes(512)),
    "padding between members": ("gzip", lambda data: gzip.compress(data[:9]) + bytes(3) + gzip.compress(data[9:])),
    "raw deflate": ("deflate", raw_deflate),
    "stored raw deflate": ("deflate", lambda data: raw_deflate(data, 0)),
    "gzip called deflate": ("deflate", gzip.compress),
    "zlib called gzip": ("gzip", zlib.compress),
    "list": ("Identity, gzip,", gzip.compress),
}
HEADERS = {
    "empty": ("", bytes),
    "identities": ("identity , IDENTITY", bytes),
    "none": ("none", bytes),
    "two lines": ("gzip\r\nContent-Encoding: identity", gzip.compress),
    "said twice": ("gzip\r\nContent-Encoding: gzip", gzip.compress),
}


@pytest.mark.parametrize("form", FORMS | HEADERS)
async def test_encoded_answer_is_read(gateway, raw, form):
    coding, encode = (FORMS | HEADERS)[form]
    answer = http_answer(encode(TASK), headers=f"Content-Encoding: {coding}\r\n")
    assert (await raw.answers(gateway.send(raw), answer)).json == R1.task()
    await nothing_is_held(gateway)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("read_bytes", "step_bytes"), [(1, 4096), (1 << 20, 7), (1 << 20, 1 << 18), (999, 30_000)])
def test_sizes_of_reads_and_steps_do_not_matter(form, read_bytes, step_bytes):
    coding, encode = FORMS[form]
    data = random.Random(1).randbytes(20_000) + bytes(70_000)
    assert inflated(coding, encode(data), read_bytes, step_bytes) == data


@pytest.mark.parametrize(
    ("coding", "body", "said"),
    [
        ("gzip, br", gzip.compress(TASK), "not asked for"),
        ("gzip", raw_deflate(TASK), "is broken"),
        ("gzip", gzip.compress(TASK) + b"\0\0x", "after the end"),
        ("gzip", gzip.compress(TASK) + b"\x1f is no member", "is broken"),
        ("deflate", zlib.compress(TASK) + EMPTY_MEMBER, "after the end"),
    ],
    ids=range(5),
)
@pytest.mark.parametrize("read_bytes", [1, 4096])
def test_broken_compression_is_refused(coding, body, said, read_bytes):
    with pytest.raises(EgressError, match=said):
        inflated(coding, body, read_bytes, 4096)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("over", [0, 1])
async def test_limit_counts_inflated_bytes(make_gateway, raw, form, over):
    gateway, (coding, encode) = await make_gateway(limits={"max_body_bytes": 50_000}), FORMS[form]
    answer = encoded(CHUNKED, coding) + chunked(encode(TASK.ljust(50_000 + over))) + LAST_CHUNK
    assert (await raw.answers(gateway.send(raw), answer)).reason == ("agent_invalid_response" if over else None)


ENDLESS = {
    "empty members": ("gzip", EMPTY_MEMBER, EMPTY_MEMBER),
    "full members": ("gzip", EMPTY_MEMBER, gzip.compress(b"x" * 100_000)),
    "padding": ("gzip", EMPTY_MEMBER, bytes(20)),
    "file name": ("gzip", b"\x1f\x8b\x08\x08" + bytes(6), b"name"),
    "empty blocks": ("deflate", b"\0\0\0\xff\xff", b"\0\0\0\xff\xff"),
}


@pytest.mark.parametrize("what", ENDLESS)
@pytest.mark.parametrize("head", [CHUNKED, STREAM_HEAD], ids=["plain", "stream"])
async def test_endless_compressed_answer_is_cut_off(make_gateway, raw, what, head):
    gateway, (coding, first, again) = await make_gateway(limits={"max_body_bytes": 200_000}), ENDLESS[what]
    start = encoded(head, coding) + chunked(first)
    reply = await raw.answers(gateway.stream(raw), start, lambda peer: peer.write_for_ever(chunked(again * 1000)))
    assert " 200000 bytes" in reply.message
    await raw.peers[0].is_closed()
    await nothing_is_held(gateway)


async def test_stream_with_a_member_for_each_event_may_outgrow_the_limit(make_gateway, raw):
    gateway = await make_gateway(limits={"max_body_bytes": 10_000})
    events = [R1.task("working"), *[R1.chunk()] * 300, R1.status("completed")]
    body = b"".join(chunked(gzip.compress(frame(event)) + gzip.compress(b":\n\n") * 3) for event in events)
    assert (await raw.answers(gateway.stream(raw), encoded(STREAM_HEAD, "gzip") + body + LAST_CHUNK)).events == events
