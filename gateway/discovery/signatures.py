"""Checks a card's signatures against configured keys. It does no I/O: a `jku` is never fetched.

A signature is a JWS whose payload is left out, and signers disagree on how to rebuild that payload from the card.
`signed_forms` implements each way. The SDKs' forms leave unknown fields unsigned, so `verify` returns only the part
that the signature covers. A `url` that someone adds to a signed card therefore has no effect.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from joserfc.errors import JoseError
from joserfc.jwk import KeySet
from joserfc.jws import JWSRegistry
from joserfc.util import json_b64decode, urlsafe_b64decode, urlsafe_b64encode

from gateway.discovery.signed_forms import FORMS

# Rotating keys takes two or three signatures; each one tried hashes the whole card once per form and key.
_MAX_SIGNATURES = 8
_ALGORITHMS = {name: algorithm for name, algorithm in JWSRegistry.algorithms.items() if name != "none"}

# Reading a document of the wrong shape raises one of these, in our code or in a library's.
_MALFORMED = (JoseError, ValueError, TypeError, LookupError, AttributeError, RecursionError)


class SignatureError(Exception):
    """The keys are unusable, or no signature is valid. The message is for users."""


def load_keys(jwks: bytes) -> KeySet:
    """Read a JWK Set or a single JWK."""
    try:
        document = json.loads(jwks)
    except ValueError:
        raise SignatureError("the keys are not JSON; give a JWK Set or a single JWK, not PEM") from None
    try:
        return KeySet.import_key_set(document if "keys" in document else {"keys": [document]})
    except _MALFORMED:
        # The library's own message may quote key material.
        raise SignatureError("the keys are not a JWK Set or a JWK of valid RSA, EC, OKP or oct keys") from None


def verify(document: dict[str, Any], keys: KeySet) -> dict[str, Any]:
    """Return the part of `document` that a valid signature covers, including empty and default values in it."""
    signatures = document.get("signatures")
    if not isinstance(signatures, list) or not signatures:
        raise SignatureError("the card is not signed")
    payloads = list(_payloads({name: value for name, value in document.items() if name != "signatures"}))
    problems = []
    for number, signature in enumerate(signatures[:_MAX_SIGNATURES], 1):
        try:
            return _covered_by(signature, payloads, keys)
        except SignatureError as problem:
            problems.append(f"signature {number} {problem}")
    if len(signatures) > _MAX_SIGNATURES:
        problems.append(f"only the first {_MAX_SIGNATURES} of {len(signatures)} signatures are tried")
    raise SignatureError("; ".join(problems))


def _payloads(card: dict[str, Any]) -> Iterator[tuple[dict[str, Any], bytes]]:
    """Yield the covered part and the encoded payload for each form that this card can be put into."""
    for form in FORMS:
        with suppress(*_MALFORMED):
            covered = form.cover(card)
            yield covered, urlsafe_b64encode(form.serialise(covered))


def _covered_by(signature: Any, payloads: list[tuple[dict[str, Any], bytes]], keys: KeySet) -> dict[str, Any]:
    try:
        protected = signature["protected"].encode("ascii")
        header = json_b64decode(protected)
        algorithm, kid = _ALGORITHMS.get(header["alg"]), header.get("kid")
        value = urlsafe_b64decode(signature["signature"].encode("ascii"))
    except _MALFORMED:
        raise SignatureError("is not a JWS with `protected`, `signature` and an `alg`") from None
    if algorithm is None:
        raise SignatureError(f"uses the algorithm {header['alg']!r:.40}, which is not accepted")
    if "crit" in header:
        raise SignatureError("needs a JWS extension (`crit`), which is not supported")

    # Every configured key is trusted, so `kid` only narrows the search: a key's file need not repeat it.
    named = [key for key in keys if key.kid == kid]
    fitting = [key for key in named or keys if JWSRegistry.filter_algorithms(key, [algorithm.name])]
    # joserfc's one-call verifiers refuse payloads above 128 kB and warn about "EdDSA", which PyJWT writes.
    for key in fitting:
        for covered, payload in payloads:
            with suppress(JoseError):  # the key's `key_ops` forbid verifying
                if algorithm.verify(protected + b"." + payload, value, key):
                    return covered
    if not fitting:
        raise SignatureError(f"(key {kid!r:.80}) uses {algorithm.name}, which no configured key is for")
    if not named:
        raise SignatureError(f"names the key {kid!r:.80}, which is not configured, and no other key verifies it")
    raise SignatureError(f"does not match the card: it changed after signing, or {kid!r:.80} is another key")
