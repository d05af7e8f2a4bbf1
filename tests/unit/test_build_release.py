import pytest

from exporter import __version__
from scripts import build_release


@pytest.mark.parametrize("tag", ["", __version__, "v0.0.1", f"v{__version__}-rc1"])
def test_a_tag_that_differs_from_the_version_is_refused(tag):
    with pytest.raises(SystemExit, match=f"needs the tag v{__version__}"):
        build_release.check(tag)


@pytest.mark.parametrize("field", ["version", "appVersion"])
def test_a_chart_of_another_version_is_refused(field, tmp_path, monkeypatch):
    monkeypatch.setattr(build_release, "CHART", tmp_path)
    chart = f"version: {__version__}\nappVersion: {__version__}\n"
    (tmp_path / "Chart.yaml").write_text(chart)
    build_release.check(f"v{__version__}")
    (tmp_path / "Chart.yaml").write_text(chart.replace(f"{field}: {__version__}", f"{field}: 0.0.1"))
    with pytest.raises(SystemExit, match=f"the chart's {field} is 0.0.1"):
        build_release.check(f"v{__version__}")
