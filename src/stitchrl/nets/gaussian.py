"""Log-densities of Gaussians, and of their images under tanh."""

import math

import torch.nn.functional as F
from torch import Tensor

EDGE = 0.999999  # the largest action whose atanh is taken


def log_normal(standardised: Tensor, log_std: Tensor) -> Tensor:
    return -0.5 * (standardised.square() + math.log(2 * math.pi)) - log_std


def log_slope(u: Tensor) -> Tensor:
    """log(1 − tanh²u), in a form that does not saturate."""
    return 2 * (math.log(2) - u - F.softplus(-2 * u))


def unsquashed(actions: Tensor) -> Tensor:
    return actions.clamp(-EDGE, EDGE).atanh()
