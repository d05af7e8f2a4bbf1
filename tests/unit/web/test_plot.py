from exporter.usage.history import PlottedSpan
from exporter.web.plot import plot


def test_steps_are_drawn_to_scale_and_even_a_brief_estimate_is_marked():
    spans = [
        PlottedSpan(0, 4000, 4, "observed"),
        PlottedSpan(4000, 4001, 4, "estimated"),
        PlottedSpan(4001, 9000, 8, "observed"),
    ]
    drawn = plot(spans)
    assert drawn.line == "M0.0 100.0H400.0V100.0H400.1V0.0H900.0"
    assert [(band.x, band.width, band.quality) for band in drawn.bands] == [(400, 3, "estimated")]


def test_no_line_is_drawn_through_time_without_a_cluster():
    assert (
        plot([PlottedSpan(0, 1, 0, "observed"), PlottedSpan(8, 9, 0, "observed")]).line
        == "M0.0 200.0H100.0M800.0 200.0H900.0"
    )


def test_no_history_is_no_plot():
    assert plot([]) is None
