"""Prometheus metrics. No label takes unbounded values."""

import platform
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from copy import copy
from itertools import accumulate
from math import inf

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    Metric,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from gateway import __version__
from gateway.telemetry.record import NONE, OTHER

AGENT_LABEL_SLOTS = 200
REQUEST_LABELS = ("agent", "operation", "caller_dialect", "agent_dialect", "outcome")
_PREFIX = "a2a_gateway_"
_CALL_BUCKETS = (0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120, 600)
_FETCH_BUCKETS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)


class Metrics:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, about: str, *labels: str) -> Counter:
            return Counter(_PREFIX + name, about, labels, registry=registry)

        def gauge(name: str, about: str, *labels: str) -> Gauge:
            return Gauge(_PREFIX + name, about, labels, registry=registry)

        self._misses = counter("resolution_misses_total", "Requests whose agent was not resolved.", "agent", "reason")
        self._hot = _HotPathCollector()
        registry.register(self._hot)
        self.cache_lookups = self._hot.lookups
        self._fetches = counter("card_fetches_total", "Fetches of a card.", "outcome")
        self._fetch_seconds = Histogram(
            _PREFIX + "card_fetch_duration_seconds",
            "Time of a fetch.",
            ["outcome"],
            registry=registry,
            buckets=_FETCH_BUCKETS,
        )
        self.active_streams = gauge("active_streams", "Open streams.")
        self.active_calls = gauge("active_calls", "Calls in progress, streams included.")
        self.buffered_bytes = gauge("buffered_bytes", "Bytes of bodies held now.")
        self.tasks = gauge("asyncio_tasks", "Tasks of the event loop.")
        self.stream_events = counter("stream_events_total", "Events relayed to callers.")
        self.dropped_fields = counter("dropped_fields_total", "Fields that could not be carried.", "field")
        self._deliveries = counter("push_deliveries_total", "Notifications posted to the relay.", "agent", "outcome")
        reloads = counter("config_reloads_total", "Reloads of the settings.", "outcome")
        self.reloads = {succeeded: reloads.labels("ok" if succeeded else "failed") for succeeded in (True, False)}
        self.last_reload_successful = gauge("config_last_reload_successful", "0 after a failed reload.")
        self.last_reload_successful.set(1)
        self.store_up = gauge("rate_limit_store_up", "0 while the shared rate limit store is failing.")
        self.store_up.set(1)
        self.log_lines_dropped = _CounterFunction("log_lines_dropped", "Lines that standard error did not take.")
        registry.register(self.log_lines_dropped)
        build = gauge("build_info", "The running version.", "version", "python")
        build.labels(__version__, platform.python_version()).set(1)

        self.configured_agents: Collection[str] = ()
        self._resolved: set[str] = set()
        self._missed: set[str] = set()

    def count_request(self, labels: tuple[str, ...], seconds: float) -> None:
        """`labels` are the values of REQUEST_LABELS."""
        hot = self._hot
        if (count := hot.requests.get(labels)) is None:
            agent, operation, caller_dialect, agent_dialect, outcome = labels
            agent = self._label(agent, self._resolved if agent_dialect != NONE or outcome == "ok" else None)
            labels = (agent, operation, caller_dialect, agent_dialect, outcome)
            count = hot.requests.get(labels, 0)
        hot.requests[labels] = count + 1
        durations = hot.durations[labels[1]]
        durations[bisect_left(_CALL_BUCKETS, seconds)] += 1
        durations[-1] += seconds

    def count_miss(self, agent: str, reason: str) -> None:
        self._misses.labels(self._label(agent, self._missed), reason).inc()

    def count_delivery(self, agent: str, outcome: str) -> None:
        self._deliveries.labels(self._label(agent, self._resolved), outcome).inc()

    def count_fetch(self, outcome: str, seconds: float) -> None:
        self._fetches.labels(outcome).inc()
        self._fetch_seconds.labels(outcome).observe(seconds)

    def render(self, shows_agent: Callable[[str], bool] | None = None) -> bytes:
        return generate_latest(_Scoped(self._registry, shows_agent) if shows_agent else self._registry)

    def _label(self, agent: str, slots: set[str] | None) -> str:
        """The agent's label, or `other` if `slots` is full.

        Agents that miss have separate slots, so that a flood of wrong names cannot hide the real ones.
        """
        if agent in self._resolved or agent in self._missed or agent in self.configured_agents:
            return agent
        if slots is None or len(slots) >= AGENT_LABEL_SLOTS or agent == OTHER:
            return OTHER
        slots.add(agent)
        return agent


class _CounterFunction(Collector):
    """A counter that is kept elsewhere and read at each scrape."""

    def __init__(self, name: str, about: str) -> None:
        self._name, self._about = _PREFIX + name, about
        self._read: Callable[[], float] = lambda: 0

    def set_function(self, read: Callable[[], float]) -> None:
        self._read = read

    def collect(self) -> Iterable[Metric]:
        yield CounterMetricFamily(self._name, self._about, self._read())


class _HotPathCollector(Collector):
    """Keeps the series that every call updates as plain numbers. prometheus_client would take four locks a call."""

    def __init__(self) -> None:
        self.lookups = dict.fromkeys(("hit", "stale", "negative", "miss"), 0)
        self.requests: dict[tuple[str, ...], int] = {}
        self.durations: defaultdict[str, list[float]] = defaultdict(lambda: [0] * (len(_CALL_BUCKETS) + 2))
        """Each operation has a count for each bucket, a count for +Inf, and the sum of its durations."""

    def collect(self) -> Iterable[Metric]:
        lookups = CounterMetricFamily(_PREFIX + "card_cache_lookups", "Look-ups in the card cache.", labels=["result"])
        requests = CounterMetricFamily(_PREFIX + "requests", "Requests for agents.", labels=REQUEST_LABELS)
        seconds = HistogramMetricFamily(
            _PREFIX + "request_duration_seconds", "Time of a request.", labels=["operation"]
        )
        # This runs on another thread than the event loop, so each table is copied atomically.
        for result, count in self.lookups.copy().items():
            lookups.add_metric([result], count)
        for labels, count in self.requests.copy().items():
            requests.add_metric(labels, count)
        bounds = [floatToGoString(bound) for bound in (*_CALL_BUCKETS, inf)]  # type: ignore[no-untyped-call]
        for operation, (*counts, total) in self.durations.copy().items():
            seconds.add_metric([operation], list(zip(bounds, accumulate(counts), strict=True)), total)
        return lookups, requests, seconds


class _Scoped(Collector):
    """The metrics without the series of agents that a caller may not reach."""

    def __init__(self, registry: CollectorRegistry, shows_agent: Callable[[str], bool]) -> None:
        self._registry, self._shows = registry, shows_agent

    def collect(self) -> Iterable[Metric]:
        for family in map(copy, self._registry.collect()):
            family.samples = [s for s in family.samples if "agent" not in s.labels or self._shows(s.labels["agent"])]
            yield family
