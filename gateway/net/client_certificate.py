"""The dates of the gateway's own client certificates.

Only an agent can say whether it takes a certificate that is out of date. So the dates never stop a request: they
explain one that has failed.
"""

import ssl
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary

from gateway.net.errors import EgressError

RENEW_HINT = "Put a current certificate in tls.cert_file and reload, or correct the gateway's clock."
_DATE = "%Y-%m-%d %H:%M:%S UTC"


class _Validity(NamedTuple):
    file: Path
    not_before: datetime
    not_after: datetime


# The dates stay with the context, since the file may be replaced while the old certificate is still in use.
_loaded: WeakKeyDictionary[ssl.SSLContext, _Validity] = WeakKeyDictionary()


def remember_dates(context: ssl.SSLContext, file: Path) -> None:
    """Note the dates of the certificate that `context` has just loaded, which is the first in its file."""
    from cryptography import x509  # most configurations never need its time and memory

    # OpenSSL loads some certificates that this parser refuses. They are used without their dates.
    with suppress(OSError, ValueError, x509.InvalidVersion):
        leaf = x509.load_pem_x509_certificate(file.read_bytes())
        _loaded[context] = _Validity(file, leaf.not_valid_before_utc, leaf.not_valid_after_utc)


def date_problem(context: ssl.SSLContext | None) -> str:
    """A clause that names the file and the date, or "" unless the context's certificate is out of date now."""
    if validity := context and _loaded.get(context):
        now = datetime.now(UTC)
        if now > validity.not_after:
            return f"the client certificate {validity.file} expired on {validity.not_after:{_DATE}}"
        if now < validity.not_before:
            return f"the client certificate {validity.file} is not valid before {validity.not_before:{_DATE}}"
    return ""


def with_date_problem(error: EgressError, context: ssl.SSLContext | None) -> EgressError:
    """Explain a failure that looks like a refusal of the certificate. Its fault, and so its right to a retry, stays."""
    if problem := date_problem(context):
        return EgressError(error.fault, f"{error}, and {problem}", RENEW_HINT, blames_certificate=True)
    return error
