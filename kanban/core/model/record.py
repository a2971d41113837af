"""The base of every record that is stored or shown."""

from msgspec import Struct


class Record(Struct, rename="camel"):
    """JSON keys are camelCase everywhere."""
