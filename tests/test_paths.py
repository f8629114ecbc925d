import pytest

from harness.paths import inside


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "suite/data").mkdir(parents=True)
    (tmp_path / "suite-too").mkdir()
    (tmp_path / "suite/out").symlink_to(tmp_path / "suite-too")
    (tmp_path / "suite/in").symlink_to("data")
    (tmp_path / "alias").symlink_to("suite")
    return tmp_path / "alias"


@pytest.mark.parametrize("path", ["data/a", "in/a", "data/../data/a", "../suite/data/a"])
def test_a_path_inside_is_resolved(folder, path):
    assert inside(folder, path) == inside(folder, folder / path) == folder.resolve() / "data/a"


@pytest.mark.parametrize("path", ["..", "../suite-too", "out", "out/a", "out/..", "/etc/passwd", "a\0b"])
def test_a_path_that_leaves_is_refused(folder, path):
    assert inside(folder, path) is None
