"""Plasticity methods, networks and metrics. List them under `trainer.callbacks`."""

from plasticine.callbacks.adam_rel import AdamRel
from plasticine.callbacks.aid import AID
from plasticine.callbacks.c_chain import CChain
from plasticine.callbacks.constrained_rational import ConstrainedRational
from plasticine.callbacks.continual_backprop import ContinualBackprop
from plasticine.callbacks.crelu import CReLU
from plasticine.callbacks.fourier_features import FourierFeatures
from plasticine.callbacks.kron import Kron
from plasticine.callbacks.l2 import L2
from plasticine.callbacks.layer_norm import LayerNorm
from plasticine.callbacks.leaky_relu import LeakyReLU
from plasticine.callbacks.metrics.churn import Churn
from plasticine.callbacks.metrics.evaluation import Evaluation
from plasticine.callbacks.metrics.grama import GraMa
from plasticine.callbacks.metrics.ntk import NTK
from plasticine.callbacks.metrics.overestimation import Overestimation
from plasticine.callbacks.metrics.plasticity import PlasticityMetrics
from plasticine.callbacks.metrics.probe import PlasticityProbe
from plasticine.callbacks.metrics.rationals import RationalMetrics
from plasticine.callbacks.muon import Muon
from plasticine.callbacks.networks.bronet import BroNet
from plasticine.callbacks.networks.custom import CustomNetwork
from plasticine.callbacks.networks.simba import Simba
from plasticine.callbacks.networks.simba_v2 import SimbaV2
from plasticine.callbacks.normalize_project import NormalizeProject
from plasticine.callbacks.parseval import Parseval
from plasticine.callbacks.pfo import PFO
from plasticine.callbacks.plasticity_injection import PlasticityInjection
from plasticine.callbacks.rational import Rational
from plasticine.callbacks.redo import ReDo
from plasticine.callbacks.regenerative import Regenerative
from plasticine.callbacks.regrama import ReGraMa
from plasticine.callbacks.reset import Reset
from plasticine.callbacks.sam import SAM
from plasticine.callbacks.self_normalized_resets import SelfNormalizedResets
from plasticine.callbacks.shrink_perturb import ShrinkPerturb
from plasticine.callbacks.soft_shrink_perturb import SoftShrinkPerturb
from plasticine.callbacks.spectral_norm import SpectralNorm
from plasticine.callbacks.spectral_regularization import SpectralRegularization
from plasticine.callbacks.trac import TRAC
from plasticine.callbacks.upgd import UPGD
from plasticine.callbacks.weight_clipping import WeightClipping
from plasticine.callbacks.weight_decay import WeightDecay

__all__ = [
    "AID",
    "L2",
    "NTK",
    "PFO",
    "SAM",
    "TRAC",
    "UPGD",
    "AdamRel",
    "BroNet",
    "CChain",
    "CReLU",
    "Churn",
    "ConstrainedRational",
    "ContinualBackprop",
    "CustomNetwork",
    "Evaluation",
    "FourierFeatures",
    "GraMa",
    "Kron",
    "LayerNorm",
    "LeakyReLU",
    "Muon",
    "NormalizeProject",
    "Overestimation",
    "Parseval",
    "PlasticityInjection",
    "PlasticityMetrics",
    "PlasticityProbe",
    "Rational",
    "RationalMetrics",
    "ReDo",
    "ReGraMa",
    "Regenerative",
    "Reset",
    "SelfNormalizedResets",
    "ShrinkPerturb",
    "Simba",
    "SimbaV2",
    "SoftShrinkPerturb",
    "SpectralNorm",
    "SpectralRegularization",
    "WeightClipping",
    "WeightDecay",
]
