"""Which observations are images, and the order of their axes."""

import numpy as np
from gymnasium import spaces


def holds_pixels(space: spaces.Space) -> bool:
    return isinstance(space, spaces.Box) and space.dtype == np.uint8 and len(space.shape) > 1


def image_shape(space: spaces.Space) -> tuple[int, int, int] | None:
    """Channels, height and width, if the space is one image."""
    if not (holds_pixels(space) and space.shape and len(space.shape) <= 3):
        return None
    _, channels, height, width = channels_first(np.empty((0, *space.shape))).shape
    return channels, height, width


def channels_first(images: np.ndarray) -> np.ndarray:
    """A batch of images. Of an image's first and last axis, the shorter holds its channels."""
    if images.ndim == 3:
        return images[:, None]
    return images.transpose(0, 3, 1, 2) if images.shape[3] < images.shape[1] else images
