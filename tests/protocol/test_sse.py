import pytest

from gateway.protocol.sse import EventParser, EventTooLarge

STREAMS = [
    ("data: {}\n\ndata: [1]\n\n", ["{}", "[1]"]),
    ("data:{}\n\ndata:  {}\n\n", ["{}", " {}"]),
    ('data: {\ndata:   "a": 1\ndata\ndata: }\n\n', ['{\n  "a": 1\n\n}']),
    ('data: "é😀\u2028\x85\x0b\x0c"\n\n', ['"é😀\u2028\x85\x0b\x0c"']),
    ("\ufeffdata: {}\n\n", ["{}"]),
    ("\n\n\ndata: 1\n\n\n\n\ndata: 2\n\n\n", ["1", "2"]),
    (": ping\n\nid: 7\nretry: 5\nevent: error\ndata: 1\n: within\ndata: 2\n\n", ["1\n2"]),
    ("Data: 1\n\ndata : 2\n\ndatas: 3\n\ndata: data: 4\n\n", ["data: 4"]),
    ("event: ping\ndata: {}\n\ndata: 0\nevent: heartbeat\n\ndata: 1\n\ndata:\n\ndata: [DONE]\n\n", ["1"]),
    ("data: 1\n\ndata: 2\n", ["1"]),
]
endings = pytest.mark.parametrize("ending", ["\n", "\r", "\r\n"], ids=repr)


def cuttings(stream):
    yield [stream]
    yield [bytes([byte]) for byte in stream]
    for place in range(len(stream)):
        yield [stream[:place], b"", stream[place:]]


def parsed(chunks, max_bytes=1000):
    parser = EventParser(max_bytes)
    return [event.decode() for chunk in chunks for event in parser.feed(chunk)]


@endings
@pytest.mark.parametrize(("stream", "events"), STREAMS)
def test_events_are_the_same_however_the_stream_is_cut(stream, events, ending):
    for chunks in cuttings(stream.replace("\n", ending).encode()):
        assert parsed(chunks) == events, chunks


def test_line_endings_may_be_mixed():
    for chunks in cuttings(b"data: 1\r\n\rdata: 2\n\r\ndata: 3\rdata: 4\n\r"):
        assert parsed(chunks) == ["1", "2", "3\n4"]


@endings
def test_event_is_given_as_soon_as_it_ends_and_never_before(ending):
    stream = f"data: {{}}{ending}{ending[0]}".encode()
    assert [parsed([stream[:length]]) for length in range(len(stream) + 1)] == [[]] * len(stream) + [["{}"]]


@endings
@pytest.mark.parametrize("lines", [["x" * 40], ["x" * 19, "x" * 20]])
def test_data_is_allowed_up_to_the_limit_in_each_event(lines, ending):
    event = "".join(f"data: {line}{ending}" for line in lines) + ending
    for chunks in cuttings(event.encode() * 3):
        assert parsed(chunks, 40) == ["\n".join(lines)] * 3
        with pytest.raises(EventTooLarge):
            parsed(chunks, 39)


@pytest.mark.parametrize(("start", "piece"), [(b"data: ", b"x"), (b": ", b"x"), (b"", b"data\n"), (b"", b"data: x\n")])
def test_event_that_never_ends_is_refused(start, piece):
    with pytest.raises(EventTooLarge):
        parsed([start, *[piece] * 200], 100)


def test_comments_of_a_silent_stream_do_not_pile_up():
    parser = EventParser(100)
    assert [parser.feed(b": ping\n") for _ in range(200)] == [[]] * 200
    assert (parser.pending_bytes, parser.feed(b"data: 1\n\n")) == (0, [b"1"])
