"""A file for each section of `printer.cfg`: its frozen value and its parser."""
