"""A stack of dense layers' products, each by the quickest routine for its shape."""

from typing import Any

import torch
from torch import Tensor

# CPU BLAS is 2 to 10 times slower when a product has fewer columns than this, and it is not
# slow on few rows. Such products are computed transposed.
NARROW = 32
# torch's BLAS uses AVX-512 on Intel's CPUs alone. oneDNN uses it on all, and adds the bias and the
# ReLU for free, but a call costs more than a product of fewer multiplications than this gains.
ONEDNN = (
    torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
)
ONEDNN_FROM = 2**22
WIDE = 128  # from here on, the transposed copies are small beside the product


def _suits_onednn(left: Tensor, right: Tensor) -> bool:
    (_, rows, inner), columns = left.shape, right.shape[2]
    return (
        ONEDNN
        and left.is_cpu
        and left.dtype == torch.float32
        and not torch.is_grad_enabled()  # it has no derivative of its own
        and rows * inner * columns >= ONEDNN_FROM
        and columns >= NARROW
        and left.stride(2) == 1  # or it would be copied
    )


def _by_onednn(x: Tensor, weight: Tensor, bias: Tensor | None = None, relu: bool = False) -> Tensor:
    def one(rows: Tensor, n: int) -> Tensor:
        own = weight[n], None if bias is None else bias[n, 0]
        return torch.ops.mkldnn._linear_pointwise(rows, *own, "relu" if relu else "none", [], "")

    return one(x, 0) if len(x) == 1 else torch.stack([one(rows, n) for n, rows in enumerate(x)])


def _product(left: Tensor, right: Tensor) -> Tensor:
    if _suits_onednn(left, right):
        return _by_onednn(left, right.mT)
    if left.is_cpu and right.shape[2] < NARROW <= left.shape[1]:
        return torch.bmm(right.mT, left.mT).mT.contiguous()
    return torch.bmm(left, right)


def _forward(x: Tensor, weight: Tensor, bias: Tensor, relu: bool) -> Tensor:
    exported = torch.compiler.is_compiling()  # where the number of rows is open
    if not exported and _suits_onednn(x, weight.mT):
        return _by_onednn(x, weight, bias, relu)
    if not exported and x.is_cpu and weight.shape[1] < NARROW:
        y = torch.baddbmm(bias.mT, weight, x.mT).mT.contiguous()
    else:
        y = torch.baddbmm(bias, x, weight.mT)
    return y.relu_() if relu else y


class _Dense(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, relu: bool) -> Tensor:
        y = _forward(x, weight, bias, relu)
        ctx.save_for_backward(x, weight, y if relu else None)
        return y

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, activation = ctx.saved_tensors
        if activation is not None:
            grad = torch.ops.aten.threshold_backward.default(grad, activation.detach(), 0)
        for_x, for_weight, for_bias, _ = ctx.needs_input_grad
        one_output = weight.shape[1] == 1
        return (
            (grad * weight if one_output else _product(grad, weight)) if for_x else None,
            _weight_gradient(grad, x) if for_weight else None,
            grad.sum(1, keepdim=True) if for_bias else None,
            None,
        )


def _weight_gradient(grad: Tensor, x: Tensor) -> Tensor:
    if len(x) == 1 and min(grad.shape[2], x.shape[2]) >= WIDE and _suits_onednn(x, grad.mT):
        return _by_onednn(grad.mT, x.mT)
    return _product(grad.mT, x)


def dense(x: Tensor, weight: Tensor, bias: Tensor, relu: bool) -> Tensor:
    """For each network, x is (rows, inputs), weight (outputs, inputs) and bias (1, outputs)."""
    return (_Dense.apply if torch.is_grad_enabled() else _forward)(x, weight, bias, relu)
