"""TLS contexts: the system's roots (SSL_CERT_FILE counts), a private CA beside them, and a client certificate."""

import ssl
from functools import cache
from pathlib import Path

from gateway.config.errors import ConfigError


@cache
def default_context() -> ssl.SSLContext:
    """Made on first use: loading the roots takes time and memory that a sidecar on plain http never needs."""
    return ssl.create_default_context()


def context_for(
    ca_file: Path | None, cert_file: Path | None = None, key_file: Path | None = None
) -> ssl.SSLContext | None:
    """None stands for the default."""
    if not (ca_file or cert_file):
        return None
    context = ssl.create_default_context()
    try:
        if ca_file:
            context.load_verify_locations(ca_file)
    except OSError:
        raise ConfigError(f"tls.ca_file: {ca_file} holds no readable certificate in PEM form") from None
    try:
        if cert_file:
            context.load_cert_chain(cert_file, key_file, password=lambda: b"")
    except OSError:
        problem = "do not hold a certificate and its unencrypted key in PEM form"
        raise ConfigError(f"tls.cert_file: {cert_file} and {key_file or 'no key_file'} {problem}") from None
    return context
