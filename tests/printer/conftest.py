import pytest

pytest.register_assert_rewrite("tests.printer.owner")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working folder, so that its printer.cfg is the machine of a `WarmWorld` and shares its journal."""
    from tests.printer.owner import write_config

    monkeypatch.chdir(tmp_path)
    write_config()
    return tmp_path
