"""Metrics, logs and traces. None of them ever holds a credential or a body."""
