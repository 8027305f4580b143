"""Names on their way to `machines.sections`."""

from machines.sections.tmc import FIELD_BITS, MAX_CURRENT_A, field_range

__all__ = ["FIELD_BITS", "MAX_CURRENT_A", "field_range"]
