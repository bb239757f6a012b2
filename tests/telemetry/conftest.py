from tests.socket_fixtures import dial  # noqa: F401
