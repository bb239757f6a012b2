"""Random payloads for peers that agree, valid and not. None holds anything that the gateway is meant to repair."""

import copy
import random

from tests.translation.oracle import Writer
from tests.translation.pairs import J1, J3, R1, R3

_ODD_VALUES = (None, True, 0, -1, 2**70, 0.1, "", "odd", [], ["odd"], [{"a": 1}], {}, {"odd": None})
# A change to one of these would call for a repair, or would make the object look like another.
_STRUCTURAL = {"kind", "timestamp", "data", "task", "message", "statusUpdate", "artifactUpdate"}


class Generator:
    def __init__(self, seed, dialect):
        self._random, self._dialect = random.Random(seed), dialect
        self._writer = Writer(seed, dialect, dialect)

    def damaged(self, value):
        """Half of the values stay valid. The others get up to three fields added, removed or given odd values."""
        value = copy.deepcopy(value)
        for _ in range(self._random.choice((0, 0, 0, 1, 2, 3))):
            holder = self._random.choice(list(_objects(value)))
            keys = [key for key in holder if key not in _STRUCTURAL]
            action, odd = self._random.random(), copy.deepcopy(self._random.choice(_ODD_VALUES))
            if action < 0.3 or not keys:
                holder[f"x-{self._random.randrange(9)}"] = odd
            elif action < 0.6:
                del holder[self._random.choice(keys)]
            else:
                holder[self._random.choice(keys)] = odd
        return value

    def send_params(self):
        params = {"message": self._writer.message()}
        if self._random.random() < 0.5:
            waiting = "blocking" if self._dialect in (J3, R3) else "returnImmediately"
            params["configuration"] = self._random.choice(
                ({}, {waiting: True}, {waiting: False}, {"historyLength": 0}, {"historyLength": 1})
            )
        if self._random.random() < 0.3:
            data = self._random.choice(([{"step": 1}], "text", 7))
            part = {J3: {"kind": "data", "data": data}, R3: {"data": {"data": data}}}.get(self._dialect, {"data": data})
            params["message"]["content" if self._dialect == R3 else "parts"].append(part)
        return self.damaged(params)

    def task(self):
        return self.damaged(self._writer.task())

    def reply(self):
        return self.damaged(self._writer.reply())

    def events(self):
        """Any events in any order, with `final` as the agent pleases, and then one that ends the task."""
        events = [
            self._random.choice((self._writer.event, self._writer.reply))() for _ in range(self._random.randrange(5))
        ]
        for event in events:
            update = event.get("statusUpdate", event)
            if "final" in update:
                update["final"] = self._random.random() < 0.5
        state = "completed" if self._dialect == J3 else "TASK_STATE_COMPLETED"
        last = {"taskId": "T", "contextId": "C", "status": {"state": state}}
        tagged = {"kind": "status-update", **last} if self._dialect == J3 else {"statusUpdate": last}
        return [*map(self.damaged, events), tagged]


AGREEING = [(J3, J3), (R3, R3), (J1, J1), (J1, R1), (R1, J1), (R1, R1)]


def _objects(value):
    if isinstance(value, dict):
        yield value
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _objects(item)
