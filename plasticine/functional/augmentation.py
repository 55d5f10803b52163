"""Image augmentation (Kostrikov et al. 2021). Images are (samples, channels, height, width)."""

import torch
from torch import Tensor
from torch.nn.functional import pad


def random_shift(images: Tensor, generator: torch.Generator, reach: int = 4) -> Tensor:
    """Move each image by up to `reach` pixels along each axis, repeating its edge."""
    height, width = images.shape[2:]
    padded = pad(images, [reach] * 4, mode="replicate")
    corners = torch.randint(2 * reach + 1, (len(images), 2), generator=generator).tolist()
    pairs = zip(padded, corners, strict=True)
    return torch.stack([each[:, y : y + height, x : x + width] for each, (y, x) in pairs])


def random_intensity(images: Tensor, generator: torch.Generator, scale: float = 0.05) -> Tensor:
    """Multiply each image by 1 + scale·clamp(ε, −2, 2), for a standard normal ε."""
    noise = torch.randn(len(images), 1, 1, 1, generator=generator).clamp_(-2, 2)
    return images * (1 + scale * noise).to(images.device)
