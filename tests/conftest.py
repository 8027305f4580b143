import os

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# A command that a test starts compiles only the kernels that it calls.
os.environ["GCODE_HOST_LAZY_KERNELS"] = "1"


@pytest.fixture(autouse=True)
def private_user_folders(tmp_path_factory, monkeypatch):
    """Keep journals, logs and remembered dictionaries out of the real home folder."""
    home = tmp_path_factory.mktemp("user")
    for kind in ("STATE", "CACHE", "DATA", "CONFIG"):
        monkeypatch.setenv(f"XDG_{kind}_HOME", str(home / kind.lower()))
