"""A model of what has been printed, and of what would touch it."""

from gcode_host.part.head import Head
from gcode_host.part.model import Envelope, PrintedPart

__all__ = ["Envelope", "Head", "PrintedPart"]
