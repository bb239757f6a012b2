"""Random messages, tasks and events, each written in two dialects at once, straight from the specifications.

It shares nothing with the gateway, so a mistake that its reader and writer have in common still shows.
"""

import base64
import random

from tests.translation.pairs import J3, R3

STATES = ("submitted", "working", "completed", "failed", "canceled", "input-required", "rejected", "auth-required")
_TEXTS = ("x", "Größe", "a\r\nb", '"quoted" \\', "\u2028", "😀", "data: {", "kind", "\ud83d", " ")
_KEYS = ("kind", "parts", "content", "role", "text", "file", "data", "value", "metadata", "task_id", "state", "")


class Writer:
    """With one seed and one `source`, writers for any `dialect` make the same choices.

    Only what `source` can say is generated. What `dialect` then cannot say is left out, and named in `lost`.
    """

    def __init__(self, seed, source, dialect):
        self._random, self._source, self._dialect = random.Random(seed), source, dialect
        self.lost = set()

    def _pick(self, j3, r3, v1):
        return {J3: j3, R3: r3}.get(self._dialect, v1)

    def _text(self):
        return self._random.choice(_TEXTS)

    def _maybe(self, **makers):
        return {name: make() for name, make in makers.items() if self._random.random() < 0.5}

    def _some(self, make):
        return [make() for _ in range(self._random.randint(1, 3))]

    def _texts(self):
        return self._some(self._text)

    def _value(self):
        if (roll := self._random.random()) < 0.2:
            return self._struct() if roll < 0.1 else self._some(self._value)
        return self._random.choice((None, True, False, 0, -1, 0.5, 2**53 + 1, 2**70, "", [], {}, self._text()))

    def _struct(self):
        return dict(self._some(lambda: (self._random.choice(_KEYS), self._value())))

    def _tagged(self, kind, fields):
        return self._pick({"kind": kind, **fields}, fields, fields)

    def _unless(self, lacking, owner, fields):
        if self._source in lacking:
            return {}
        if self._dialect in lacking:
            self.lost |= {f"{owner}.{name}" for name in fields}
            return {}
        return fields

    def part(self):
        kind = self._random.choice(("text", "bytes", "link", "data"))
        labels, part = self._maybe(mediaType=self._text, filename=self._text), self._maybe(metadata=self._struct)
        if kind in ("bytes", "link"):
            if kind == "bytes":
                key = self._pick("bytes", "fileWithBytes", "raw")
                content = base64.b64encode(self._random.randbytes(self._random.randrange(9))).decode()
            else:
                key, content = self._pick("uri", "fileWithUri", "url"), f"https://files.example/{self._text()}"
            file = {key: content} | {{"mediaType": "mimeType", "filename": "name"}[k]: v for k, v in labels.items()}
            return part | self._pick({"kind": "file", "file": file}, {"file": file}, {key: content, **labels})
        part |= self._unless((J3, R3), "Part", labels)
        if kind == "text":
            return self._tagged("text", part | {"text": self._random.choice(("", self._text()))})
        data = self._struct() if self._source in (J3, R3) else self._value()
        if not isinstance(data, dict) and self._dialect in (J3, R3):
            data, part["metadata"] = {"value": data}, part.get("metadata", {}) | {"data_part_compat": True}
        return self._tagged("data", part | {"data": self._pick(data, {"data": data}, data)})

    def message(self):
        role = self._random.choice(("user", "agent"))
        message = {"messageId": self._text(), "role": role if self._dialect == J3 else f"ROLE_{role.upper()}"}
        message[self._pick("parts", "content", "parts")] = self._some(self.part)
        message |= self._maybe(contextId=self._text, taskId=self._text, metadata=self._struct, extensions=self._texts)
        return self._tagged(
            "message", message | self._unless((R3,), "Message", self._maybe(referenceTaskIds=self._texts))
        )

    def artifact(self):
        about = self._maybe(name=self._text, description=self._text, metadata=self._struct, extensions=self._texts)
        return {"artifactId": self._text(), "parts": self._some(self.part), **about}

    def _status(self, state):
        proto = "TASK_STATE_" + state.upper().replace("-", "_")
        status = {"state": self._pick(state, proto.replace("CANCELED", "CANCELLED"), proto)}
        return status | self._maybe(message=self.message, timestamp=lambda: "2027-03-04T05:06:07.089Z")

    def task(self):
        task = {"id": self._text(), "contextId": self._text(), "status": self._status(self._random.choice(STATES))}
        task |= self._maybe(artifacts=lambda: self._some(self.artifact), history=lambda: self._some(self.message))
        return self._tagged("task", task | self._maybe(metadata=self._struct))

    def event(self):
        kind = self._random.choice(("task", "status-update", "artifact-update"))
        if kind == "task":
            return self._wrapped("task", self.task())
        update = {"taskId": self._text(), "contextId": self._text(), **self._maybe(metadata=self._struct)}
        if kind == "artifact-update":
            update |= {"artifact": self.artifact(), **self._maybe(lastChunk=lambda: True)}
            return self._wrapped("artifactUpdate", self._tagged(kind, update))
        state = self._random.choice(STATES)
        final = {"final": state not in ("submitted", "working", "auth-required")}
        update |= {"status": self._status(state), **self._pick(final, final, {})}
        return self._wrapped("statusUpdate", self._tagged(kind, update))

    def reply(self):
        return self._wrapped("message", self.message())

    def _wrapped(self, key, value):
        return value if self._dialect == J3 else {key: value}
