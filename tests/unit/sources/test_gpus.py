"""Cards, as told by a VM's host devices and by a Node."""

import pytest

from exporter.sources.decode.gpus import passed_through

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
    assert passed_through(iter(names)) == milli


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
    assert passed_through([A10, name]) is None
