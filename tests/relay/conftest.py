from tests.socket_fixtures import dial, raw  # noqa: F401
