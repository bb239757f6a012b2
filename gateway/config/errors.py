class ConfigError(Exception):
    """The settings cannot be used. The text names each place and cause, and never a value."""
