"""A pack's update, recorded once and then replayed without autograd or the agent's Python."""

import copy
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch

from stitchrl.training.learner import Learner

TRACE_FROM = 2000  # updates. On a CPU, fewer save less than the two seconds that tracing takes
Update = Callable[[], object]


@contextmanager
def rehearsal(learner: Learner) -> Iterator[None]:
    """Run every tick so that all buffers exist. Whatever is trained inside is undone."""
    before = copy.deepcopy(learner.agent.state_dict())
    for _ in range(3):
        for tick in range(learner.agent.ticks):
            learner.update(tick)
    yield
    learner.agent.load_state_dict(before)


def _graph_of(update: Update) -> torch.fx.GraphModule:
    """Its operations, backward passes included, but for those whose results nothing uses."""
    from torch.fx.experimental.proxy_tensor import make_fx

    traced = make_fx(lambda: update())()
    for node in traced.graph.find_nodes(op="call_function", target=torch.ops.aten.detach.default):
        node.replace_all_uses_with(node.args[0])
    traced.graph.eliminate_dead_code()
    return traced


def _replayed(traced: torch.fx.GraphModule) -> Update:
    """Views of lasting tensors, such as a weight's transpose, are taken once."""
    lasting: dict[torch.fx.Node, torch.Tensor] = {}
    for node in traced.graph.nodes:
        is_view = getattr(node.target, "is_view", False) or node.target is operator.getitem
        if node.op == "get_attr":
            lasting[node] = getattr(traced, node.target).detach()
        elif is_view and all(each in lasting for each in node.all_input_nodes):
            args, kwargs = torch.fx.map_arg((node.args, node.kwargs), lasting.__getitem__)
            lasting[node] = node.target(*args, **kwargs)
    graph = torch.fx.Graph()
    inputs = {node: graph.placeholder(f"input{n}") for n, node in enumerate(lasting)}
    graph.graph_copy(traced.graph, inputs)
    graph.output(None)
    run = torch.fx.GraphModule({}, graph).forward
    return partial(torch.inference_mode()(run), *lasting.values())


def _compiled(traced: torch.fx.GraphModule) -> Update:
    """Fused by torch.compile, around Adam's step, which is one kernel already."""
    for node in traced.graph.nodes:
        if getattr(node.target, "overloadpacket", None) is torch.ops.aten._fused_adam_:
            node.target = _adam_step
    traced.recompile()
    return torch.no_grad()(torch.compile(traced, dynamic=False))


def _adam_step(*tensors: Any, **numbers: Any) -> None:
    torch.compiler.disable(torch._fused_adam_)(*tensors, **numbers)


def trace(learner: Learner) -> None:
    """Replace the learner's updates by their traces. Unless compiled, they give the same bits."""
    finish = _compiled if learner.settings.compile else _replayed
    with rehearsal(learner):
        learner.updates = [finish(_graph_of(update)) for update in learner.updates]
        for update in learner.updates:
            update()


def capture(learner: Learner) -> None:
    """Replace the learner's updates by CUDA graphs, which also spare the kernels' launches."""
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side), rehearsal(learner):
        if learner.settings.compile:
            trace(learner)
    torch.cuda.current_stream().wait_stream(side)
    learner.captured = list(learner.updates)  # a graph holds only the addresses of their tensors
    for tick, update in enumerate(learner.captured):
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=side):  # the default one may be another GPU's
            update()
        learner.updates[tick] = graph.replay


def prepare_updates(learner: Learner) -> None:
    """Make the updates that are left as quick as the device allows."""
    if not learner.agent.capturable:
        return
    left = (learner.settings.steps - learner.step) * learner.repeats // learner.stride
    if learner.members.device.type == "cuda":
        capture(learner)
    elif left >= TRACE_FROM or learner.settings.compile:
        trace(learner)
