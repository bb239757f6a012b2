import asyncio

from gateway.runtime.single_flight import SingleFlight


async def test_closing_ends_the_work_that_nobody_waits_for():
    flights, started = SingleFlight(), asyncio.Event()

    async def work():
        started.set()
        await asyncio.Event().wait()

    task = flights.start("card", work)
    await started.wait()
    await flights.close()
    assert task.cancelled() and len(flights) == 0
