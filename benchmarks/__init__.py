"""What the gateway costs beside nginx and LiteLLM. README.md has the method; `rows` has what is measured."""


class BenchmarkError(Exception):
    """A row cannot be measured, or what it timed was not the right answer."""
