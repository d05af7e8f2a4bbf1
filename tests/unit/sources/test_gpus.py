"""Cards, as told by a VM's host devices and by a Node."""

import pytest

from exporter.fleet.settings import Settings
from exporter.model.kinds import Kind
from exporter.sources.decode.codec import codecs
from exporter.sources.decode.gpus import Device, cards_among
from exporter.sources.dump.redaction import Redactor
from tests.support import objects
from tests.support.objects import nvidia

A10 = "nvidia.com/GA102GL_A10"


@pytest.mark.parametrize(
    ("names", "milli"),
    [
        ([], 0),
        ([A10, A10], 2000),
        (["nvidia.com/TU104GL_Tesla_T4", "intel.com/qat", "mellanox.com/MT28908_CONNECTX6"], 1000),
        (["nvidia.com/GH100_H100_SXM5_80GB"] * 8 + ["nvidia.com/GH100_H100_NVSWITCH"] * 4, 8000),
        (["nvidia.com/AD102GL_L40S", "nvidia.com/AD102_HIGH_DEFINITION_AUDIO_CONTROLLER"], 1000),
        (["nvidia-a100", "nvidia.com/A100-PCIE-40GB"], 2000),
        (["intel.com/E810", "kubevirt.io/usb-storage"], 0),
    ],
)
def test_whole_cards_count_and_other_devices_do_not(names: list[str], milli: int) -> None:
    assert cards_among(map(Device, names)) == milli


@pytest.mark.parametrize(
    "name",
    [
        "nvidia.com/GRID_T4-1Q",
        "nvidia.com/NVIDIA_A10-12Q",
        "nvidia.com/GA102GL_A10-4C",
        "nvidia.com/NVIDIA_A100-1-5C",
        "nvidia.com/mig-1g.5gb",
        "nvidia.com/gpu",
        "amd.com/gpu",
        "example.com/gpu-with-nvme",
        "example.com/device",
        "",
    ],
)
def test_a_slice_or_an_unknown_device_makes_the_count_unknown(name: str) -> None:
    assert cards_among([Device(A10), Device(name)]) is None


def cards(labels: dict[str, object], devices: dict[str, object]) -> object:
    """Those of a live Node, which must be those of its dump."""
    codec, node = codecs(Settings())[Kind.Node], objects.node("n", labels=labels, devices=devices)
    live = codec.document(node)[1]
    assert codec.document(Redactor(Kind.Node, codec.shape, Settings()).redact(node))[1] == live
    return live.milli_gpus


@pytest.mark.parametrize(
    ("labels", "devices", "milli"),
    [
        ("", "", 0),
        ("gpu.present=false", "hostdev=8 rdma_shared_device_a=63", 0),
        ("", "gpu=2", 2000),
        ("gpu.count=2 gpu.replicas=1 mig.strategy=single gpu.product=Tesla-T4", "gpu=2", 2000),
        ("gpu.count=2 gpu.replicas=4 gpu.product=Tesla-T4-SHARED", "gpu=8", 2000),
        ("gpu.count=2 gpu.replicas=4 gpu.sharing-strategy=mps", "gpu=0 gpu.shared=8", 2000),
        ("gpu.count=2 gpu.replicas=1", "gpu=0", 2000),
        ("gpu.count=2 gpu.replicas=0 mig.strategy=mixed", "gpu=0 mig-1g.5gb=14", 2000),
        ("gpu.count=2 gpu.replicas=1 mig.strategy=mixed", "gpu=1 mig-3g.20gb=2", 2000),
        ("gpu.present=true gpu.workload.config=vm-passthrough", "GA102GL_A10=2", 2000),
        ("gpu.count=2", "GA102GL_A10=2", 2000),
        ("gpu.count=1 gpu.replicas=1", "gpu=1 GA102GL_A10=2", 3000),
        ("gpu.count=2 gpu.workload.config=vm-vgpu", "NVIDIA_A10-12Q=4", 2000),
    ],
)
def test_a_node_has_its_nvidia_cards(labels: str, devices: str, milli: int) -> None:
    assert cards(nvidia(labels), nvidia(devices)) == milli


@pytest.mark.parametrize(
    ("labels", "devices"),
    [
        ("gpu.present=true", ""),
        ("gpu.workload.config=vm-passthrough", ""),
        ("gpu.workload.config=vm-vgpu", "NVIDIA_A10-12Q=4"),
        ("", "gpu=0"),
        ("", "gpu=many"),
        ("", "gpu.shared=8"),
        ("", "gpu=1 mig-1g.5gb=7"),
        ("gpu.product=Tesla-T4-SHARED", "gpu=8"),
        ("gpu.count=14 mig.strategy=single gpu.product=A100-SXM4-40GB-MIG-1g.5gb", "gpu=14"),
        ("gpu.count=4 mig.strategy=single gpu.slices.gi=1", "gpu=4"),
        ("gpu.count=0 mig.strategy=single gpu.product=A100-SXM4-40GB-MIG-INVALID", ""),
        ("gpu.count=1 vgpu.present=true", "gpu=1"),
        ("gpu.count=1 gpu.product=NVIDIA-A10-12Q", "gpu=1"),
        ("gpu.count=1 gpu.replicas=1", "gpu=3"),
        ("gpu.count=4", "GA102GL_A10=2"),
        ("gpu.count=-1", "gpu=1"),
        ("", "GA102GL_A10=9000 AD104GL_L4=9000"),
        pytest.param("", " ".join(f"device{n}=1" for n in range(2000)), id="too-many"),
        ("gpu.count=1.5", "gpu=1"),
        ("gpu.count=99999999", "gpu=1"),
    ],
)
def test_nvidia_cards_that_cannot_be_counted_are_unknown(labels: str, devices: str) -> None:
    assert cards(nvidia(labels), nvidia(devices)) is None


@pytest.mark.parametrize(
    ("labels", "devices", "milli"),
    [
        ({}, {"amd.com/gpu": "2", "amd.com/sev": "15"}, 2000),
        ({"amd.com/gpu.compute-memory-partition": "spx_nps1"}, {"amd.com/gpu": "8"}, 8000),
        ({"amd.com/gpu.compute-memory-partition": "cpx_nps4"}, {"amd.com/gpu": "64"}, None),
        ({}, {"amd.com/spx_nps1": "4", "amd.com/cpx_nps1": "32"}, None),
        ({}, {"gpu.intel.com/xe": "1", "gpu.intel.com/millicores": "1000"}, 1000),
        ({"gpu.intel.com/gpu-numbers": "0.1"}, {"gpu.intel.com/i915": "20"}, 2000),
        ({"feature.node.kubernetes.io/pci-10de.present": "true"}, {}, None),
        ({"nvidia.com/gpu.count": [2], "nvidia.com/gpu.present": {}}, {}, None),
    ],
)
def test_other_vendors_and_signs(
    labels: dict[str, object], devices: dict[str, object], milli: int | None
) -> None:
    assert cards(labels, devices) == milli
