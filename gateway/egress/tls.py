"""TLS contexts: the system's roots (SSL_CERT_FILE counts), a private CA beside them, and a client certificate."""

import ssl
from functools import cache

from gateway.config.loading import ConfigError
from gateway.config.settings import Tls


@cache
def default_context() -> ssl.SSLContext:
    """Made on first use: loading the roots takes time and memory that a sidecar on plain http never needs."""
    return ssl.create_default_context()


def context_for(tls: Tls) -> ssl.SSLContext | None:
    """None stands for the default."""
    if not (tls.ca_file or tls.cert_file):
        return None
    context = ssl.create_default_context()
    try:
        if tls.ca_file:
            context.load_verify_locations(tls.ca_file)
    except OSError:
        raise ConfigError(f"tls.ca_file: {tls.ca_file} holds no readable certificate in PEM form") from None
    try:
        if tls.cert_file:
            context.load_cert_chain(tls.cert_file, tls.key_file, password=lambda: b"")
    except OSError:
        problem = "do not hold a certificate and its unencrypted key in PEM form"
        raise ConfigError(f"tls.cert_file: {tls.cert_file} and {tls.key_file or 'no key_file'} {problem}") from None
    return context
