"""Quickstart runs an hour: one alone, and as a sweep."""

import os
import tempfile
from contextlib import chdir
from pathlib import Path

import yaml

from benchmarks.timing import ALL_CORES, Timing, python

BASE, SEEDS = "experiments/quickstart.yaml", 4
ON_CPU = ("--trainer.accelerator", "cpu")


def alone() -> Timing:
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        return Timing(3600 / python("-m", "plasticine", "fit", "-c", BASE, *ON_CPU).seconds)


def swept() -> Timing:
    """On two cores, with the checks before and the report after."""
    pinned = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(ALL_CORES)[:2])
    try:
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            Path("study.yaml").write_text(yaml.safe_dump({"base": BASE, "seeds": SEEDS}))
            seconds = python("-m", "plasticine", "sweep", "study.yaml", *ON_CPU).seconds
    finally:
        os.sched_setaffinity(0, pinned)
    return Timing(3600 * SEEDS / seconds)
