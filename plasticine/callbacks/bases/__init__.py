"""What several methods have in common."""

from plasticine.callbacks.bases.activations import Activation, RationalActivation
from plasticine.callbacks.bases.recycling import (
    ContinualRecycler,
    Recycler,
    recyclable,
    site_gradients,
)
from plasticine.callbacks.bases.residual import Residual, Standardizing
from plasticine.callbacks.bases.targets import OnHiddenLayers, OnOutputs
from plasticine.callbacks.bases.weights import WEIGHT_SCALE, Mixing, decay, require_free_spectrum

__all__ = [
    "WEIGHT_SCALE",
    "Activation",
    "ContinualRecycler",
    "Mixing",
    "OnHiddenLayers",
    "OnOutputs",
    "RationalActivation",
    "Recycler",
    "Residual",
    "Standardizing",
    "decay",
    "recyclable",
    "require_free_spectrum",
    "site_gradients",
]
