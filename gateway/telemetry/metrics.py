"""Prometheus metrics. No label takes unbounded values."""

import platform
from collections.abc import Callable, Collection, Iterable
from copy import copy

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
from prometheus_client.registry import Collector

from gateway import __version__

AGENT_LABEL_SLOTS = 200
REQUEST_LABELS = ("agent", "operation", "caller_dialect", "agent_dialect", "outcome")
OTHER = "other"
NONE = "none"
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

        def histogram(name: str, about: str, label: str, buckets: tuple[float, ...]) -> Histogram:
            return Histogram(_PREFIX + name, about, [label], registry=registry, buckets=buckets)

        self._misses = counter("resolution_misses_total", "Requests whose agent was not resolved.", "agent", "reason")
        lookups = counter("card_cache_lookups_total", "Look-ups in the card cache.", "result")
        self.cache_lookups = {result: lookups.labels(result) for result in ("hit", "stale", "negative", "miss")}
        self._fetches = counter("card_fetches_total", "Fetches of a card.", "outcome")
        self._fetch_seconds = histogram("card_fetch_duration_seconds", "Time of a fetch.", "outcome", _FETCH_BUCKETS)
        self._requests = counter("requests_total", "Requests for agents.", *REQUEST_LABELS)
        self._seconds = histogram("request_duration_seconds", "Time of a request.", "operation", _CALL_BUCKETS)
        self.active_streams = gauge("active_streams", "Open streams.")
        self.active_calls = gauge("active_calls", "Calls in progress, streams included.")
        self.buffered_bytes = gauge("buffered_bytes", "Bytes of bodies held now.")
        self.tasks = gauge("asyncio_tasks", "Tasks of the event loop.")
        self.stream_events = counter("stream_events_total", "Events relayed to callers.")
        self.dropped_fields = counter("dropped_fields_total", "Fields that could not be carried.", "field")
        reloads = counter("config_reloads_total", "Reloads of the settings.", "outcome")
        self.reloads = {succeeded: reloads.labels("ok" if succeeded else "failed") for succeeded in (True, False)}
        self.last_reload_successful = gauge("config_last_reload_successful", "0 after a failed reload.")
        self.last_reload_successful.set(1)
        self.store_up = gauge("rate_limit_store_up", "0 while the shared rate limit store is failing.")
        self.store_up.set(1)
        build = gauge("build_info", "The running version.", "version", "python")
        build.labels(__version__, platform.python_version()).set(1)

        self.configured_agents: Collection[str] = ()
        self._resolved: set[str] = set()
        self._missed: set[str] = set()
        self._series: dict[tuple[str, ...], tuple[Callable[[], None], Callable[[float], None]]] = {}

    def count_request(self, labels: tuple[str, ...], seconds: float) -> None:
        """`labels` are the values of REQUEST_LABELS."""
        series = self._series.get(labels)
        if series is None:
            agent, operation, _, agent_dialect, outcome = labels
            resolved = agent_dialect != NONE or outcome == "ok"
            labels = (self._label(agent, self._resolved if resolved else None), *labels[1:])
            if (series := self._series.get(labels)) is None:
                series = self._requests.labels(*labels).inc, self._seconds.labels(operation).observe
                self._series[labels] = series
        series[0]()
        series[1](seconds)

    def count_miss(self, agent: str, reason: str) -> None:
        self._misses.labels(self._label(agent, self._missed), reason).inc()

    def count_fetch(self, outcome: str, seconds: float) -> None:
        self._fetches.labels(outcome).inc()
        self._fetch_seconds.labels(outcome).observe(seconds)

    def render(self, shows_agent: Callable[[str], bool] | None = None) -> bytes:
        return generate_latest(_Scoped(self._registry, shows_agent) if shows_agent else self._registry)

    def _label(self, agent: str, slots: set[str] | None) -> str:
        """Agents that miss have slots of their own, so that a flood of wrong names cannot hide the real ones."""
        if agent in self._resolved or agent in self._missed or agent in self.configured_agents:
            return agent
        if slots is None or len(slots) >= AGENT_LABEL_SLOTS or agent == OTHER:
            return OTHER
        slots.add(agent)
        return agent


class _Scoped(Collector):
    """The metrics without the series of agents that a caller may not reach."""

    def __init__(self, registry: CollectorRegistry, shows_agent: Callable[[str], bool]) -> None:
        self._registry, self._shows = registry, shows_agent

    def collect(self) -> Iterable[Metric]:
        for family in map(copy, self._registry.collect()):
            family.samples = [s for s in family.samples if "agent" not in s.labels or self._shows(s.labels["agent"])]
            yield family
