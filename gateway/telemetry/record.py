"""What is known about one request, for its log line, its metrics and its span."""

import time

OK, OTHER, NONE = "ok", "other", "none"


class CallRecord:
    """Each stage fills in what it learns. The defaults are the labels of a request that got no further."""

    __slots__ = (
        "agent",
        "agent_dialect",
        "caller",
        "caller_dialect",
        "caller_knows_task",
        "operation",
        "outcome",
        "resolve_seconds",
        "started",
    )

    def __init__(self, operation: str = "unknown", caller_dialect: str = NONE) -> None:
        self.started = time.perf_counter()
        self.operation, self.caller_dialect = operation, caller_dialect
        self.caller, self.agent, self.agent_dialect = "", OTHER, NONE
        self.resolve_seconds = 0.0
        self.caller_knows_task = False
        self.outcome = OK
