"""A gateway that lets A2A agents of any version and HTTP binding call each other."""

__version__ = "0.1.0"
