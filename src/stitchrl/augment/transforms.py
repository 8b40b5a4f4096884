"""The augmentations, as functions of observations and of their random draws.

Observations are (members, batch, ...). `draws` are uniform on [0, 1) with one row for each
sample, so all frames of a stack change alike. A sample stays as it is where `on` is false.
"""

import torch
from torch import Tensor

CROP_MARGIN = 2
SHIFT_REACH = 4
CUTOUT_SIDES = (10, 30)


def _choose(draws: Tensor, count: int | Tensor) -> Tensor:
    """Whole numbers below `count`."""
    return (draws * count).long().clamp(max=count - 1)


def _per_sample(values: Tensor, observations: Tensor) -> Tensor:
    return values.view(*values.shape, *[1] * (observations.ndim - values.ndim))


def _pick_pixels(frames: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    places = (rows.unsqueeze(-1) * frames.shape[-1] + columns.unsqueeze(-2)).flatten(-2)
    flat = frames.flatten(-2)
    return flat.gather(-1, places.unsqueeze(2).expand_as(flat)).view_as(frames)


def crop(frames: Tensor, draws: Tensor, on: Tensor) -> Tensor:
    """Cut out a slightly smaller picture, and replicate its edge back to the full size."""

    def sources(size: int, draw: Tensor) -> Tensor:
        places = torch.arange(size, device=frames.device)
        inner = (places - CROP_MARGIN).clamp(0, size - 2 * CROP_MARGIN - 1)
        return torch.where(on[..., None], _choose(draw, 2 * CROP_MARGIN + 1) + inner, places)

    return _pick_pixels(frames, *map(sources, frames.shape[-2:], draws.split(1, -1)))


def shift(frames: Tensor, draws: Tensor, on: Tensor) -> Tensor:
    """Replicate the edge, and cut out a picture of the full size."""

    def sources(size: int, draw: Tensor) -> Tensor:
        offset = (_choose(draw, 2 * SHIFT_REACH + 1) - SHIFT_REACH) * on[..., None]
        return (torch.arange(size, device=frames.device) + offset).clamp(0, size - 1)

    return _pick_pixels(frames, *map(sources, frames.shape[-2:], draws.split(1, -1)))


def cutout(observations: Tensor, draws: Tensor, on: Tensor) -> Tensor:
    """Zero one rectangle of an image, or one dimension of a vector."""
    if observations.ndim == 3:
        size = observations.shape[-1]
        cut = torch.arange(size, device=draws.device) == _choose(draws[..., :1], size)
        return observations * ~(cut & on[..., None])

    def span(size: int, pair: Tensor) -> Tensor:
        shortest, longest = CUTOUT_SIDES
        side = shortest + _choose(pair[..., :1], longest - shortest + 1)
        places = torch.arange(size, device=draws.device) - _choose(pair[..., 1:], size - side + 1)
        return (places >= 0) & (places < side) & on[..., None]

    rows, columns = map(span, observations.shape[-2:], draws.split(2, -1))
    return observations * ~(rows[:, :, None, :, None] & columns[:, :, None, None, :])


def amplitude(observations: Tensor, draws: Tensor, on: Tensor, low: Tensor, high: Tensor) -> Tensor:
    factors = torch.where(on[..., None], torch.lerp(low, high, draws), 1)
    return observations * _per_sample(factors, observations)


def gaussian(observations: Tensor, normal_draws: Tensor, on: Tensor, sigma: Tensor) -> Tensor:
    return torch.addcmul(observations, sigma * on[..., None], normal_draws)
