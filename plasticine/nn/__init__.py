"""Layers, activations and networks. All are ordinary modules that need no Trainer."""

from plasticine.core.injection import InjectableHead
from plasticine.nn.activations import AID, CReLU, FourierFeatures
from plasticine.nn.convolutions import Impala, NatureCNN, TransitionModel
from plasticine.nn.initializers import Orthogonal, he_normal, uniform, unit_rows
from plasticine.nn.layers import (
    Conv,
    Dense,
    Diagonal,
    Head,
    OutputSpectralNorm,
    Scaler,
    Standardize,
    UnitLength,
    WeightSpectralNorm,
)
from plasticine.nn.mlp import MLP, ActivationName, InitName, mlp_spec
from plasticine.nn.policies import (
    CategoricalPolicy,
    DeterministicPolicy,
    DistributionalCritic,
    GaussianPolicy,
    SquashedGaussianPolicy,
)
from plasticine.nn.rational import ConstrainedRational, FitTarget, Rational
from plasticine.nn.residual import BroNet, Simba, SimbaV2

__all__ = [
    "AID",
    "MLP",
    "ActivationName",
    "BroNet",
    "CReLU",
    "CategoricalPolicy",
    "ConstrainedRational",
    "Conv",
    "Dense",
    "DeterministicPolicy",
    "Diagonal",
    "DistributionalCritic",
    "FitTarget",
    "FourierFeatures",
    "GaussianPolicy",
    "Head",
    "Impala",
    "InitName",
    "InjectableHead",
    "NatureCNN",
    "Orthogonal",
    "OutputSpectralNorm",
    "Rational",
    "Scaler",
    "Simba",
    "SimbaV2",
    "SquashedGaussianPolicy",
    "Standardize",
    "TransitionModel",
    "UnitLength",
    "WeightSpectralNorm",
    "he_normal",
    "mlp_spec",
    "uniform",
    "unit_rows",
]
