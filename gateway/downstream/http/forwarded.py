"""The gateway's own address and the client's, as seen through the proxies in `trusted_proxies`."""

from contextlib import suppress

from aiohttp import web

from gateway.config.settings import Settings
from gateway.protocol.urls import Url, ip_of


def base_url(request: web.BaseRequest, settings: Settings) -> str:
    """This gateway's address, as the caller knows it."""
    if public := settings.public_url:
        return public.base
    headers = request.headers
    scheme, host = "http", headers.get("Host") or request.host
    if settings.trusted_proxies and _is_proxy(request.remote or "", settings):
        lines = [headers.getall(f"X-Forwarded-{what}", [""])[-1] for what in ("Proto", "Host")]
        said = [line.split(",")[-1].strip() for line in lines]
        with suppress(ValueError):
            return Url.parse(f"{said[0].lower() or scheme}://{said[1] or host}").origin
    return f"{scheme}://{host}"


def client_ip(request: web.BaseRequest, settings: Settings) -> str:
    """The nearest address that is not a trusted proxy's. Anything further left is the client's own claim."""
    client = request.remote or ""
    if settings.trusted_proxies:
        claimed = ",".join(request.headers.getall("X-Forwarded-For", ())).split(",")
        while claimed and _is_proxy(client, settings) and (ip := ip_of(claimed.pop().strip())):
            client = str(ip)
    return client


def _is_proxy(address: str, settings: Settings) -> bool:
    return any(pattern.covers_host(address) for pattern in settings.trusted_proxies)
