"""Serves the files in static/, and adds the frame and the headers that all pages share.

Pages link by relative URLs, so that they also work under a path of a reverse proxy.
"""

from collections.abc import Awaitable, Callable
from functools import cache
from pathlib import Path
from string import Template

from aiohttp import web

from gateway import __version__
from gateway.core.gateway import Gateway

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


@cache
def static(name: str) -> str:
    return (Path(__file__).parent / "static" / name).read_text("utf-8")


def served(name: str, content_type: str) -> Callable[[Gateway, web.BaseRequest], Awaitable[web.Response]]:
    async def serve(gateway: Gateway, request: web.BaseRequest) -> web.Response:
        return web.Response(text=static(name), content_type=content_type, headers=_HEADERS)

    return serve


def page(title: str, main: str) -> web.Response:
    """Put the HTML in `main` into the frame, and mark the link named `title` as the current page."""
    current = {name: "page" if name == title else "false" for name in ("Agents", "Validator")}
    html = Template(static("frame.html")).substitute(current, title=title, main=main, version=__version__)
    return web.Response(text=html, content_type="text/html", headers=_HEADERS)


async def validator_page(gateway: Gateway, request: web.BaseRequest) -> web.Response:
    gateway.setup.admission.check_origin(request.headers)
    if request.path.endswith("/"):
        return web.Response(
            status=308, headers={"Location": str(request.rel_url).replace("/validate/", "../validate", 1)}
        )
    return page("Validator", static("validate.html"))
