"""The relay as its settings describe it: its URL, its keys, and where its webhooks may be."""

from dataclasses import replace

from gateway.config.settings import PushRelaySettings
from gateway.core.push.subscription import Subscription
from gateway.discovery.agents import Directory
from gateway.net.dialer import Origin
from gateway.protocol.urls import Url

PUSH_PATH = "/push/"


class Relay:
    def __init__(self, settings: PushRelaySettings, directory: Directory) -> None:
        from gateway.core.push.seals import Sealer  # it loads the cryptography package

        url = settings.url or directory.settings.public_url
        assert url, "the settings require one of the two"
        self.settings, self._directory = settings, directory
        self.sealer = Sealer([key.get_secret_value() for key in settings.keys])
        self.base_url = url.base + PUSH_PATH
        # What `internal` allows for agents does not hold for webhooks, which any caller may choose.
        self._policy = replace(directory.policy, grants=settings.webhooks)

    def opened(self, url: object) -> Subscription | None:
        """What is sealed into a URL that an agent has stored. The relay's own URL may have changed since then."""
        _, found, seal = url.rpartition(PUSH_PATH) if type(url) is str else ("", "", "")
        return self.sealer.open(seal) if found else None

    def origin(self, webhook: Url) -> Origin:
        proxy, limits = self._directory.proxies.for_url(webhook, None), self._directory.settings.limits
        return Origin(webhook, self._policy, None, proxy, limits.connect_timeout_seconds)
