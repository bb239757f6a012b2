"""A moment in which the trusted roots cannot be read has no lasting effect."""

import errno
import hashlib
import shutil
import ssl
from contextlib import suppress
from pathlib import Path

import pytest
from cryptography import x509

from gateway.config.errors import ConfigError
from gateway.net.tls import context_for, default_context
from tests.net.descriptors import no_descriptors
from tests.net.rigs import Authority


def handshake(client_context, server_context):
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = client_context.wrap_bio(down, up, server_hostname="a.test")
    server = server_context.wrap_bio(up, down, server_side=True)
    for side in (client, server):
        with suppress(ssl.SSLWantReadError):
            side.do_handshake()
    client.do_handshake()


def hashed_name(ca_file):
    """The name that `openssl rehash` gives: the SHA-1 of the subject's canonical form, without its outer header."""
    subject = x509.load_pem_x509_certificate(Path(ca_file).read_bytes()).subject
    lowered = x509.Name([x509.NameAttribute(part.oid, part.value.lower()) for part in subject])
    return hashlib.sha1(lowered.public_bytes()[2:]).digest()[3::-1].hex() + ".0"


@pytest.fixture
def directory(tmp_path, monkeypatch):
    (directory := tmp_path / "certs").mkdir()
    monkeypatch.setenv("SSL_CERT_DIR", str(directory))
    return directory


@pytest.fixture
def private_ca(tmp_path):
    (folder := tmp_path / "private").mkdir()
    return Authority(folder)


def test_default_context_is_not_made_without_its_roots(ca, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", ca.file)
    with pytest.raises(OSError) as raised, no_descriptors():
        default_context()
    assert raised.value.errno == errno.EMFILE
    handshake(default_context(), ca.server("a.test"))
    assert default_context() is default_context()


@pytest.mark.parametrize("content", [None, ""], ids=["missing", "empty"])
def test_roots_file_that_comes_late_is_used(ca, tmp_path, content):
    if content is not None:
        (tmp_path / "roots.pem").write_text(content)
    with pytest.raises(ssl.SSLCertVerificationError):
        handshake(default_context(), ca.server("a.test"))
    shutil.copy(ca.file, tmp_path / "roots.pem")
    handshake(default_context(), ca.server("a.test"))


def test_hashed_directory_is_trusted_after_a_moment_with_no_descriptor(ca, directory):
    shutil.copy(ca.file, directory / hashed_name(ca.file))
    server = ca.server("a.test")
    with pytest.raises(OSError), no_descriptors():
        handshake(context := default_context(), server)
    handshake(context, server)


def test_hashed_directory_does_not_hide_the_loss_of_the_roots_file(ca, private_ca, directory, monkeypatch):
    shutil.copy(private_ca.file, directory / hashed_name(private_ca.file))
    monkeypatch.setenv("SSL_CERT_FILE", ca.file)
    with suppress(OSError), no_descriptors():
        default_context()
    for authority in (ca, private_ca):
        handshake(default_context(), authority.server("a.test"))


def test_agents_context_has_the_roots_when_descriptors_return_while_it_is_made(ca, private_ca, monkeypatch):
    create = ssl.create_default_context

    def create_with_no_descriptor():
        with no_descriptors():
            return create()

    monkeypatch.setenv("SSL_CERT_FILE", ca.file)
    monkeypatch.setattr(ssl, "create_default_context", create_with_no_descriptor)
    context = context_for(Path(private_ca.file))
    for authority in (ca, private_ca):
        handshake(context, authority.server("a.test"))


def test_agents_context_is_not_made_without_the_roots(ca, private_ca, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", ca.file)
    with pytest.raises(ConfigError, match=r"trusted roots.*Too many open files"), no_descriptors():
        context_for(Path(private_ca.file))
