import errno
import os

import pytest

from panelsmith import PanelsmithError
from panelsmith.files.write import replacing, save


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    save(path := tmp_path / "panel.csv", "earlier")
    with pytest.raises(PanelsmithError, match="left as it was"), replacing(path) as draft:
        draft.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert path.read_text() == "earlier"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_a_file_keeps_its_mode_and_its_links(tmp_path):
    (path := tmp_path / "panel.csv").touch(0o600)
    (link := tmp_path / "latest.csv").symlink_to(path)
    save(link, "β")
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == ("β".encode(), 0o600)


@pytest.mark.parametrize("name", ["no/folder.csv", "x" * 5000, "."], ids=range(3))
def test_an_impossible_path_is_a_plain_error(tmp_path, name):
    with pytest.raises(PanelsmithError, match="could not be written"):
        save(tmp_path / name, b"")


def test_a_new_file_is_drafted_in_its_own_folder_and_takes_the_usual_permissions(tmp_path):
    (plain := tmp_path / "plain.csv").touch()
    with replacing(path := tmp_path / "panel.csv") as draft:
        assert draft.parent == tmp_path.resolve()
    assert path.stat().st_mode == plain.stat().st_mode
