"""Warnings derived from logged `diagnostics/` values, shared by the progress output and reports."""

from collections.abc import Mapping, Sequence

PREFIX = "diagnostics/"
WINDOW_SIZE = 3
"""A condition must hold in this many consecutive records, so that transients are ignored."""

MAX_ACTION_SATURATION = 0.75
MAX_DORMANT_RATIO = 0.5
RELATIVE_VALUE_TOLERANCE = 0.02
ABSOLUTE_VALUE_TOLERANCE = 0.1
"""A network's outputs are not exactly 0 even if every reward is."""

NETWORK_DIAGNOSTICS = (
    "action_saturation",
    "dormant_ratio",
    "q_mean",
    "q_lower_bound",
    "q_upper_bound",
)


def extract_record(values: Mapping[str, float]) -> dict[str, float]:
    """Return the entries of `values` that `find_warnings` reads, without their prefix."""
    return {name: values[PREFIX + name] for name in NETWORK_DIAGNOSTICS if PREFIX + name in values}


def find_warnings(records: Sequence[Mapping[str, float]]) -> dict[str, str]:
    """Map each condition that holds in the last `WINDOW_SIZE` records to its latest evidence."""
    window = [_check_record(record) for record in list(records)[-WINDOW_SIZE:]]
    if len(window) < WINDOW_SIZE:
        return {}
    return {name: text for name, text in window[-1].items() if all(name in x for x in window)}


def _check_record(record: Mapping[str, float]) -> dict[str, str]:
    warnings = {}
    if (saturation := record.get("action_saturation", 0.0)) > MAX_ACTION_SATURATION:
        warnings["the policy is saturated"] = f"{saturation:.0%} of actions are at their bounds"
    if {"q_mean", "q_lower_bound", "q_upper_bound"} <= record.keys():
        q_mean, lower, upper = record["q_mean"], record["q_lower_bound"], record["q_upper_bound"]
        tolerance = RELATIVE_VALUE_TOLERANCE * (upper - lower) + ABSOLUTE_VALUE_TOLERANCE
        if q_mean < lower - tolerance or q_mean > upper + tolerance:
            warnings["values lie outside what the rewards allow"] = (
                f"mean Q is {q_mean:.3g}, and returns are within [{lower:.3g}, {upper:.3g}]"
            )
    if (dormant_ratio := record.get("dormant_ratio", 0.0)) > MAX_DORMANT_RATIO:
        warnings["most units are dormant"] = f"{dormant_ratio:.0%} in one network"
    return warnings
