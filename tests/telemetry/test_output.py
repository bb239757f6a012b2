import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from gateway.telemetry.output import QueuedWriter


@pytest.mark.parametrize("blocking", [True, False])
def test_every_line_is_written_in_order_before_the_exit(blocking):
    reading, writing = os.pipe()
    os.set_blocking(writing, blocking)
    writer, lines = QueuedWriter(writing), [b"%d %b\n" % (n, b"x" * 20 * n) for n in range(300)]
    for line in lines:
        writer.write(line)
    with open(reading, "rb") as pipe, ThreadPoolExecutor() as pool:
        received = pool.submit(pipe.readlines)
        writer.finish()
        os.close(writing)
        assert (received.result(), writer.dropped_lines) == (lines, 0)


def test_lines_for_a_closed_pipe_are_counted():
    reading, writing = os.pipe()
    os.close(reading)
    writer = QueuedWriter(writing)
    writer.drop_notice = str
    writer.write(b"one\ntwo\n")
    writer.finish()
    os.close(writing)
    assert writer.dropped_lines == 2
