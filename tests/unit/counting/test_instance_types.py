"""Sizes that Azure's and GCP's names state. The figures are those of each cloud's own tables."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from exporter.counting.instance_types import size_by_name
from exporter.model.machines import Size

GIB = 1024


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("Standard_D32s_v5", Size(32, 128 * GIB, 0)),
        ("STANDARD_d32S_V5", Size(32, 128 * GIB, 0)),
        ("Standard_D8lds_v5", Size(8, 16 * GIB, 0)),
        ("Standard_D4_v3", Size(4, 16 * GIB, 0)),
        ("Standard_E8-4ds_v5", Size(4, 64 * GIB, 0)),
        ("Standard_E96s_v5", Size(96, None, 0)),  # 672 GiB, off the series' ratio
        ("Standard_M416s_8_v2", Size(416, None, 0)),
        ("Standard_HB120-16rs_v3", Size(16, None, 0)),
        ("Standard_DC16ads_cc_v5", Size(16, None, 0)),
        ("Standard_D4_v2", Size(8, None, 0)),
        ("Standard_D15_v2", Size(20, None, 0)),
        ("Standard_DS13_v2_Promo", Size(8, None, 0)),
        ("Standard_DS14-4_v2", Size(4, None, 0)),
        ("Standard_GS5", Size(32, None, 0)),
        ("Standard_A5", Size(2, None, 0)),
        ("Standard_A4", Size(8, None, 0)),
        ("Standard_A4_v2", Size(4, None, 0)),
        ("Standard_NC16as_T4_v3", Size(16, None, 1000)),
        ("Standard_NC64as_T4_v3", Size(64, None, 4000)),
        ("Standard_ND96isr_H100_v5", Size(96, None, 8000)),
        ("Standard_NV18ads_A10_v5", Size(18, None, 500)),
        ("Standard_NC48ads_Z900_v9", Size(48, None, None)),
    ],
)
def test_azure(name: str, size: Size) -> None:
    assert size_by_name("Azure", name) == size


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("n2-standard-8", Size(8, 32 * GIB, 0)),
        ("n2-highmem-128", Size(128, None, 0)),  # 864 GiB, off the series' ratio
        ("n2-custom-6-23040", Size(6, 23040, 0)),
        ("n2d-custom-2-32768-ext", Size(2, 32 * GIB, 0)),
        ("n1-standard-8", Size(8, None, None)),
        ("custom-4-5120", Size(4, 5 * GIB, None)),
        ("e2-micro", Size(2, GIB, 0)),
        ("c3-standard-8-lssd", Size(8, 32 * GIB, 0)),
        ("c3-highcpu-192-metal", Size(192, None, 0)),
        ("z3-highmem-192-highlssd-metal", Size(192, None, 0)),
        ("x4-960-16t-metal", Size(960, 16384 * GIB, 0)),
        ("a2-highgpu-8g", Size(96, 680 * GIB, 8000)),
        ("a2-megagpu-16g", Size(96, 1360 * GIB, 16_000)),
        ("a3-ultragpu-8g-nolssd", Size(224, 2952 * GIB, 8000)),
        ("g2-standard-24", Size(24, 96 * GIB, 2000)),
        ("g2-standard-32", Size(32, 128 * GIB, 1000)),
        ("g2-custom-8-36864", Size(8, 36 * GIB, 1000)),
        ("g4-standard-12", Size(12, None, 250)),
        ("g9-standard-12", Size(12, None, None)),
    ],
)
def test_gcp(name: str, size: Size) -> None:
    assert size_by_name("GCP", name) == size


@pytest.mark.parametrize(
    ("platform", "name"),
    [
        ("AWS", "n2-standard-8"),
        ("GCP", "Standard_D32s_v5"),
        ("Azure", ""),
        ("Azure", "Standard_D0s_v5"),
        ("Azure", "Standard_D9999s_v5"),
        ("Azure", "Standard_D8_v2"),
        ("Azure", "Standard_D4s"),
        ("Azure", "Standard_DS4_v3"),
        ("Azure", "Standard_E4-8ds_v5"),
        ("Azure", "Standard_Q8_v1"),
        ("Azure", "Standard_D8s_v5\n"),
        ("Azure", "Standard_D\N{ARABIC-INDIC DIGIT EIGHT}s_v5"),
        ("Azure", "Standard_D8s" + "_a" * 100_000),
        ("GCP", "n2-standard-0"),
        ("GCP", "n2-standard-9999"),
        ("GCP", "a3-highgpu-16g"),
        ("GCP", "ct6e-standard-4t"),
        ("GCP", "e2-custom-medium-4096"),
    ],
    ids=lambda text: text[:30],
)
def test_a_name_that_is_not_certain_has_no_size(platform: str, name: str) -> None:
    assert size_by_name(platform, name) is None


@given(st.sampled_from(["Standard_", "Standard_D", "n2-standard-", "custom-"]), st.text("0189-_vdsg"))
def test_any_text_gives_a_possible_size_or_none(start: str, rest: str) -> None:
    for platform in ("Azure", "GCP"):
        size = size_by_name(platform, start + rest)
        assert size is None or 1 <= size.vcpus <= 4096
