import bz2
import gzip
import io
import lzma
import os
import tarfile
import threading
import tracemalloc
import zipfile

import pytest
import yaml
from structlog.testing import capture_logs

from exporter.errors import InputError
from exporter.sources.dump.packing import tar_members, zstd
from tests.support.dumps import bills, write
from tests.support.objects import hosted_cluster, karpenter_node, node_pool

MANAGEMENT = yaml.safe_dump_all([hosted_cluster(status_vcpus=20, karpenter=True), node_pool()]).encode()
GUEST = yaml.safe_dump_all(karpenter_node("k", 8)).encode()
FILES = {"dump/m.yaml": MANAGEMENT, "dump/hostedcluster-c1/g.yaml": GUEST, "dump/a.log": b"{"}
COMPRESSORS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zst": zstd.compress}


def tar_of(files, tar_format=tarfile.PAX_FORMAT):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=tar_format) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname, content = tarfile.LNKTYPE, content, b""
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def zip_of(files, method=zipfile.ZIP_DEFLATED):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


ARCHIVES = {
    "tar": tar_of(FILES),
    "gnu-tar": tar_of(FILES, tarfile.GNU_FORMAT),
    **{f"tar.{name}": compress(tar_of(FILES)) for name, compress in COMPRESSORS.items()},
    "zip": zip_of(FILES),
    "windows-zip": zip_of({name.replace("/", "\\"): content for name, content in FILES.items()}),
    "compressed-member": tar_of({"m.yaml": MANAGEMENT, "hostedcluster-c1/g.yaml.gz": gzip.compress(GUEST)}),
}


def bill_of(tmp_path, content):
    """The file's name tells nothing of its format."""
    return bills(write(tmp_path, {"download": content}) / "download")["c1"].vcpus


@pytest.mark.parametrize("name", ARCHIVES)
def test_an_archive_is_known_by_its_content(tmp_path, name):
    assert bill_of(tmp_path, ARCHIVES[name]) == 16


@pytest.mark.parametrize("name", ARCHIVES)
def test_a_truncated_archive_never_gives_another_bill(tmp_path, name):
    content = ARCHIVES[name]
    for length in range(0, len(content), 512 if content.endswith(bytes(512)) else 37):
        try:
            assert bill_of(tmp_path, content[:length]) == 16
        except InputError:
            continue
        assert not any(content[length:]), "only a tar's padding may be missing"


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_a_compressed_file_alone_or_in_a_folder(tmp_path, suffix):
    dump = write(tmp_path, {f"m.yaml.{suffix}": COMPRESSORS[suffix](MANAGEMENT)})
    assert bills(dump)["c1"].vcpus == bills(dump / f"m.yaml.{suffix}")["c1"].vcpus == 28


def test_an_older_compressed_copy_does_not_beat_its_original(tmp_path):
    older = gzip.compress(MANAGEMENT.replace(b"replicas: 2", b"replicas: 9"))
    assert bills(write(tmp_path, {"m.yaml": MANAGEMENT, "m.yaml.gz": older}))["c1"].vcpus == 28


def test_an_archive_through_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[ARCHIVES["tar.xz"]], daemon=True).start()
    assert bills(pipe)["c1"].vcpus == 16


def test_what_an_archive_hides_is_named(tmp_path):
    files = FILES | {
        "inner.zip": ARCHIVES["zip"],
        "dump/namespaces/n/core/secrets.yaml": b"a: *",
    }
    with capture_logs() as logs:
        assert bill_of(tmp_path, tar_of(files)) == 16
    assert [entry["file"].rpartition(":")[2] for entry in logs] == list(files)[-2:]


def test_a_link_is_refused_unless_its_place_is_of_another_kind(tmp_path):
    assert bill_of(tmp_path, tar_of(FILES | {"dump/namespaces/n/core/secrets.yaml": "../elsewhere"})) == 16
    for name in ("pools.yaml", "dump/namespaces/n/hypershift.openshift.io/nodepools/p.yaml"):
        with pytest.raises(InputError, match=f"{name} is a link; unpack"):
            bill_of(tmp_path, tar_of(FILES | {name: "../elsewhere"}))


def test_the_headers_of_a_long_archive_are_not_kept():
    """This rests on an attribute of TarFile that Python does not document."""
    members = tar_members(io.BytesIO(tar_of({f"{number}.log": b"" for number in range(2000)})))
    tracemalloc.start()
    try:
        most_held = max(tracemalloc.get_traced_memory()[0] for _ in members)
    finally:
        tracemalloc.stop()
    assert most_held < 200_000


def blank_lines():
    return b"a: b\n" + (b"#" + b" " * 2**20 + b"\n") * 70


@pytest.mark.parametrize(
    ("pack", "cause"),
    [
        (lambda: gzip.compress(tar_of({"huge.log": bytes(80 * 2**20)})), "expands to more than"),
        (lambda: zstd.compress(blank_lines()), "expands to more than"),
        (lambda: zip_of({"a.yaml": blank_lines()}), "expands to more than"),
        (lambda: tar_of({"a.yaml.zst": zstd.compress(blank_lines())}), "expands to more than"),
        (lambda: ARCHIVES["tar.gz"][:-8] + bytes(8), "CRC check failed"),
        (lambda: ARCHIVES["tar"].replace(b"hostedcluster-c1", b"hostedcluster-c2"), "damaged"),
        (lambda: zip_of(FILES, zipfile.ZIP_STORED).replace(b"replicas: 2", b"replicas: 3"), "Bad CRC"),
        (lambda: zip_of(FILES, zipfile.ZIP_BZIP2), "not Deflate"),
        (lambda: gzip.compress(ARCHIVES["zip"]), "save it as a .zip"),
        (lambda: b"7z\xbc\xaf\x27\x1c\0\4", "packed with 7-Zip"),
    ],
)
def test_a_damaged_exploding_or_unusual_archive_is_refused(tmp_path, pack, cause):
    with pytest.raises(InputError, match=cause):
        bill_of(tmp_path, pack())
