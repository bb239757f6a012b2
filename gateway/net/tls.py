"""TLS contexts: the system's roots (SSL_CERT_FILE counts), a private CA beside them, and a client certificate."""

import os
import ssl
from contextlib import suppress
from pathlib import Path

from gateway.config.errors import ConfigError
from gateway.net.client_certificate import remember_dates


class _DefaultContext:
    """The context is made on first use, since a sidecar on plain http never needs the roots' time and memory."""

    def __init__(self) -> None:
        self._cached: ssl.SSLContext | None = None

    def __call__(self) -> ssl.SSLContext:
        """Raises OSError when the roots cannot be read for now, as when no descriptor is free."""
        if self._cached:
            return self._cached
        context = ssl.create_default_context()
        with suppress(PermissionError):  # the hashed directory may still hold the root that is needed
            if _ensure_roots(context):
                self._cached = context
        return context

    def cache_clear(self) -> None:
        self._cached = None


default_context = _DefaultContext()


def _ensure_roots(context: ssl.SSLContext) -> bool:
    """Say whether a new context has its file of roots. Raises OSError when that file exists and cannot be read.

    OpenSSL ignores a failure to load the default file, so an empty store is loaded again in a way that reports it.
    A hashed directory needs no such care: OpenSSL reads it during handshakes, and remembers no failure.
    """
    if context.cert_store_stats()["x509"]:
        return True
    paths = ssl.get_default_verify_paths()
    if not paths.cafile:
        return paths.openssl_cafile_env not in os.environ and paths.capath is not None
    try:
        context.load_verify_locations(paths.cafile)
    except ssl.SSLError:
        return False
    return True


def context_for(
    ca_file: Path | None, cert_file: Path | None = None, key_file: Path | None = None
) -> ssl.SSLContext | None:
    """None stands for the default."""
    if not (ca_file or cert_file):
        return None
    context = ssl.create_default_context()
    try:
        _ensure_roots(context)
    except OSError as error:
        raise ConfigError(f"tls: the system's trusted roots could not be read: {error.strerror}") from None
    try:
        if ca_file:
            context.load_verify_locations(ca_file)
    except OSError:
        raise ConfigError(f"tls.ca_file: {ca_file} holds no readable certificate in PEM form") from None
    try:
        if cert_file:
            context.load_cert_chain(cert_file, key_file, password=lambda: b"")
            remember_dates(context, cert_file)
    except OSError:
        problem = "do not hold a certificate and its unencrypted key in PEM form"
        raise ConfigError(f"tls.cert_file: {cert_file} and {key_file or 'no key_file'} {problem}") from None
    return context
