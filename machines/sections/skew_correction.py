"""`[skew_correction]` and its saved profiles."""

from msgspec import Struct

from machines.config import Config


class Skew(Struct, frozen=True):
    """x -= y·xy + z·(xz - xy·yz); y -= z·yz"""

    xy: float = 0.0
    xz: float = 0.0
    yz: float = 0.0


def parse_skew_profiles(config: Config) -> dict[str, Skew] | None:
    saved = config.labelled("skew_correction")
    if config.find("skew_correction") is None:
        for profile in saved:
            config.ignore_whole(profile, "there is no [skew_correction] to load it.")
        return None
    return {
        section.label: Skew(
            *(section.number(f"{plane}_skew", above=-1, below=1) for plane in ("xy", "xz", "yz"))
        )
        for section in saved
    }
