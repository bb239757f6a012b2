class ConfigError(Exception):
    """The settings cannot be used. The message names each bad setting and why, but never quotes a value."""
