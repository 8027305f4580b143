from tests.rig.support import config, connect, firmware, start_rig

__all__ = ["config", "connect", "firmware", "start_rig"]
