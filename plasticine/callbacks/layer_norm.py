from torch import nn

from plasticine.callbacks.bases import OnHiddenLayers
from plasticine.core import NetworkSpec


class LayerNorm(OnHiddenLayers):
    """Normalises each hidden layer before its activation.

    Formula: γ(z − μ)/√(σ² + 1e-5) + β, over each sample's units, or over the channels at each
    position of a convolution.

    Source: Ba et al. 2016, placed as in Yuan et al. 2025, C.2.1.
    """

    def edit_spec(self, spec: NetworkSpec) -> None:
        spec.claim("normalisation", self)
        spec.norm = nn.LayerNorm
