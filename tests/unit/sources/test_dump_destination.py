import pytest

from exporter.errors import InputError
from exporter.sources.dump.output import new_dump
from exporter.sources.dump.packing import ARCHIVE_SUFFIXES
from tests.support.dumps import bills, write
from tests.support.objects import hosted_cluster, node_pool

FILES = {"objects.json": [hosted_cluster(), node_pool()]}


@pytest.mark.parametrize("suffix", ["", *ARCHIVE_SUFFIXES])
def test_a_dump_can_be_read_only_once_it_is_finished(tmp_path, suffix):
    path = tmp_path / f"fleet{suffix}"
    with new_dump(path, None) as folder:
        write(folder, FILES)
        for unfinished in (path, folder, tmp_path):
            with pytest.raises(InputError, match=r"never finished|found no"):
                bills(unfinished)
    assert bills(path)["c1"].vcpus == 8
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", ["folder", "file.zip", "link", "link.tar"])
def test_nothing_is_overwritten(tmp_path, name):
    write(tmp_path, {"folder/mine": "mine", "file.zip": "mine"})
    for link in ("link", "link.tar"):
        (tmp_path / link).symlink_to(tmp_path / "nowhere")
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(InputError, match="exists already"), new_dump(tmp_path / name, None):
        pass
    assert sorted(tmp_path.rglob("*")) == before
    assert (tmp_path / "file.zip").read_text() == "mine"
