"""`[respond]`"""

from machines.config import Config

RESPOND_PREFIXES = {"echo": "echo:", "command": "//", "error": "!!"}


def parse_respond_prefix(config: Config) -> str:
    section = config.find_or_empty("respond")
    return section.text("default_prefix", section.choice("default_type", RESPOND_PREFIXES, "echo"))
