"""What algorithms, methods and task streams share. They meet only through these types."""

from plasticine.core.agent import Agent, Store
from plasticine.core.edit import overwrite, redraw, reset_units
from plasticine.core.inputs import as_input
from plasticine.core.intervention import Intervention
from plasticine.core.journal import Episode, Recorder
from plasticine.core.learner import Learner
from plasticine.core.method import Method
from plasticine.core.metric import Metric
from plasticine.core.network import Network
from plasticine.core.probe import Pass, measuring, probe, watching
from plasticine.core.schedule import Clock, Schedule, Unit
from plasticine.core.site import Site, WeightLayer, stored_weight
from plasticine.core.spec import Initializer, NetworkSpec
from plasticine.core.stream import Score, Spaces, Stream, Trajectory
from plasticine.core.tracing import find_sites
from plasticine.errors import ConfigError, RunError

__all__ = [
    "Agent",
    "Clock",
    "ConfigError",
    "Episode",
    "Initializer",
    "Intervention",
    "Learner",
    "Method",
    "Metric",
    "Network",
    "NetworkSpec",
    "Pass",
    "Recorder",
    "RunError",
    "Schedule",
    "Score",
    "Site",
    "Spaces",
    "Store",
    "Stream",
    "Trajectory",
    "Unit",
    "WeightLayer",
    "as_input",
    "find_sites",
    "measuring",
    "overwrite",
    "probe",
    "redraw",
    "reset_units",
    "stored_weight",
    "watching",
]
