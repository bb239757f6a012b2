"""Seals a push config into a path segment, and opens it again.

Agents store seals, so this format must stay readable. Version 1 is the character "1" followed by unpadded URL-safe
base64 of a 12-byte nonce and an AES-256-GCM-SIV ciphertext, with "1" as associated data. The key is HKDF-SHA256 of a
configured key. The plaintext is a JSON array of the fields of `Subscription`, in their order.
"""

import base64
import os
import re
from collections.abc import Sequence

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCMSIV
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from gateway.core.push.subscription import MAX_SEAL_LENGTH, Subscription
from gateway.protocol.jsontext import NO_LIMITS, dumps, loads

_VERSION = "1"
_KEY_LABEL = b"a2a-gateway push seal 1"
_NONCE_BYTES = 12
_SEAL = re.compile(_VERSION + r"[A-Za-z0-9_-]{40,}")


class Sealer:
    def __init__(self, keys: Sequence[str]) -> None:
        """The first key seals, and all of them open."""
        self._ciphers = [AESGCMSIV(HKDF(SHA256(), 32, None, _KEY_LABEL).derive(key.encode())) for key in keys]

    def seal(self, subscription: Subscription) -> str:
        nonce = os.urandom(_NONCE_BYTES)
        sealed = self._ciphers[0].encrypt(nonce, dumps(list(subscription)), _VERSION.encode())
        return _VERSION + base64.urlsafe_b64encode(nonce + sealed).decode().rstrip("=")

    def open(self, seal: str) -> Subscription | None:
        """None unless one of the keys made this seal. The expiry is not checked."""
        text = seal.removeprefix(_VERSION)
        if len(seal) > MAX_SEAL_LENGTH or not _SEAL.fullmatch(seal) or len(text) % 4 == 1:
            return None
        data = base64.urlsafe_b64decode(text + "==")
        for cipher in self._ciphers:
            try:
                plain = cipher.decrypt(data[:_NONCE_BYTES], data[_NONCE_BYTES:], _VERSION.encode())
            except InvalidTag:
                continue
            return Subscription(*loads(plain, NO_LIMITS))
        return None
