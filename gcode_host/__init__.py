"""A host for linear delta printers whose boards run Klipper's firmware."""

__version__ = "0.2.0"
