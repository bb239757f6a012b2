"""How large the capacity run can be under a limit on descriptors. A call takes two of them in the gateway."""

from dataclasses import dataclass

from tests.soak.floods import FLOODS

STREAMS = 10_000
HANGING_CALLS = 5000
SPARE_DESCRIPTORS = 300  # for plain calls and the gateway's own files
# With fewer, the floods would shrink to less than the gateway holds at once, and prove nothing.
LEAST_DESCRIPTORS = 2048


class TooFewDescriptors(Exception):
    def __init__(self, what, needed, limit):
        super().__init__(f"{what} needs {needed} descriptors, and the hard limit here is {limit} (ulimit -Hn)")


@dataclass(frozen=True)
class Sizes:
    limit: int
    streams: int
    floods: dict
    hanging: int

    def __str__(self):
        return (
            f"Sized to the limit of {self.limit} descriptors (ulimit -Hn): {self.streams} streams, floods of up to "
            f"{largest(self.floods)} calls beside them, and {self.hanging} hanging calls. "
            f"The full size needs {descriptors(STREAMS + largest(FLOODS))}."
        )


def largest(floods):
    return max(flood.count for flood in floods.values())


def descriptors(calls):
    return 2 * calls + SPARE_DESCRIPTORS


def fit(limit, names, streams=None):
    """Give the named floods up to half of the room and the streams the rest. `streams`, if given, must fit."""
    if limit < LEAST_DESCRIPTORS:
        raise TooFewDescriptors("the smallest run", LEAST_DESCRIPTORS, limit)
    room = (limit - SPARE_DESCRIPTORS) // 2
    floods = {name: FLOODS[name].at_most(room // 2) for name in names}
    left = room - largest(floods)
    if streams and streams > left:
        needed = descriptors(streams + max(FLOODS[name].count for name in names))
        raise TooFewDescriptors(f"--streams {streams}", needed, limit)
    return Sizes(limit, streams or min(STREAMS, left), floods, min(HANGING_CALLS, room))
