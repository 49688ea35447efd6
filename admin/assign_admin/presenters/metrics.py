"""Metrics in words."""

from assign.services.config.settings.durations import duration_text
from assign.services.config.settings.metric_settings import MetricSettings
from assign_admin.presenters import formats

KINDS = {
    "conversion": "Conversion: did it happen?",
    "count": "Count: how many times?",
    "sum": "Sum: what value in all?",
    "ratio": "Ratio: one metric per another",
}
_SUMMARIES = {
    "conversion": "The share of units with an event “{m.event}”",
    "count": "The number of “{m.event}” events for each unit",
    "sum": "The total value of each unit's “{m.event}” events",
    "ratio": "A group's total of {m.numerator}, divided by its total of {m.denominator}",
}


def summary(metric: MetricSettings) -> str:
    return _SUMMARIES[metric.measure].format(m=metric)


def period(metric: MetricSettings) -> str:
    start = "first exposure"
    if metric.delay_seconds:
        start = f"{duration_text(metric.delay_seconds)} after {start}"
    end = f"for {duration_text(metric.window_seconds)}" if metric.window_seconds else None
    return f"From {start}, {end or 'until the phase ends'}"


def cap(metric: MetricSettings) -> str:
    if metric.cap_percentile:
        return f"Percentile {metric.cap_percentile:g} of the numbers that are not 0"
    return formats.number(metric.cap_value, 6) if metric.cap_value else "None"
