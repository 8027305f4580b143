import os
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT


class Package:
    """A kernel and its callee in two files, run in a fresh process."""

    def __init__(self, folder):
        self.folder = folder
        self.cache = folder / "cache"
        (folder / "kinematics").mkdir()
        for name in ("jit.py", "cache_misses.py"):
            shutil.copy(ROOT / "kinematics" / name, folder / "kinematics")
        (folder / "kinematics/__init__.py").touch()
        (folder / "kinematics/outer.py").write_text(
            "from kinematics.inner import inner\nfrom kinematics.jit import kernel\n"
            "@kernel\ndef outer():\n    return inner()\n"
        )
        self.set_value(1)

    def set_value(self, value):
        (self.folder / "kinematics/inner.py").write_text(
            f"from kinematics.jit import inlined\n@inlined\ndef inner():\n    return {value}\n"
        )

    def run(self, before="", **environment):
        """The kernel's value, and whether it was compiled."""
        done = subprocess.run(
            [sys.executable, "-B", "-c", f"{before}\nfrom kinematics.outer import outer\nprint(outer())"],
            cwd=self.folder,
            env={**os.environ, "NUMBA_CACHE_DIR": str(self.cache), **environment},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        self.said = done.stderr
        return int(done.stdout), "Compiling kernels" in done.stderr


@pytest.fixture
def package(tmp_path):
    return Package(tmp_path)


def test_a_change_to_a_callee_is_never_run_stale(package):
    assert [package.run(), package.run()] == [(1, True), (1, False)]
    package.set_value(2)
    assert package.run() == (2, True)


def with_a_hole(data):
    """The pickle round the machine code stays whole."""
    start = data.index(b"\x7fELF") + 64 if b"\x7fELF" in data else len(data) // 4
    return data[:start] + bytes(256) + data[start + 256 :]


def test_a_cache_that_a_power_cut_damaged_is_rebuilt(package):
    package.run()
    for pattern, damage in [("*.nbi", lambda data: b""), ("*.nbc", lambda data: b""), ("*.nbc", with_a_hole)]:
        (path,) = package.cache.rglob(pattern)
        path.write_bytes(damage(path.read_bytes()))
        assert package.run() == (1, True)
    assert package.run() == (1, False)


def test_kernels_run_with_no_folder_to_write_to(package):
    # A file in a folder's place stops root too, which permissions do not.
    blocked = package.folder / "kinematics/__pycache__"
    blocked.touch()
    home = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "LOCALAPPDATA"], str(blocked))
    assert package.run(NUMBA_CACHE_DIR="", **home) == (1, True)
    assert "Set NUMBA_CACHE_DIR" in package.said


def test_kernels_run_on_a_full_disk(package):
    full = (
        "import os\ndef replace(*paths): raise OSError(28, 'No space left on device')\nos.replace = replace"
    )
    assert package.run(full) == (1, True)


def test_the_cache_is_read_without_numbas_private_method(package):
    package.run()
    renamed = (
        "from numba.core.caching import Cache\n"
        "private = Cache._load_overload\n"
        "del Cache._load_overload\n"
        "Cache.load_overload = lambda self, types, target: target.refresh() or private(self, types, target)"
    )
    assert package.run(renamed) == (1, False)
