"""The memory that a network takes while it trains."""

import torch

from plasticine.core.network import Network


def activation_bytes(network: Network) -> int:
    """What one more sample makes the network keep for its backward pass."""

    def kept(samples: int) -> int:
        storages = {}

        def note(tensor: torch.Tensor) -> None:
            storage = tensor.untyped_storage()
            storages[storage.data_ptr()] = storage

        with torch.autograd.graph.saved_tensors_hooks(note, lambda _: torch.empty(0)):
            network(torch.zeros(samples, network.spec.inputs))
        return sum(storage.nbytes() for storage in storages.values())

    return kept(3) - kept(2)
