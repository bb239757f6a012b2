import asyncio

from gateway.egress.flights import Flights


async def test_closing_ends_the_work_that_nobody_waits_for():
    flights, started = Flights(), asyncio.Event()

    async def work():
        started.set()
        await asyncio.Event().wait()

    task = flights.start("card", work)
    await started.wait()
    await flights.close()
    assert task.cancelled() and len(flights) == 0
