"""`[save_variables]`"""

from machines.config import Config


def parse_variables_path(config: Config) -> str | None:
    section = config.find("save_variables")
    return section.path("filename") if section else None
