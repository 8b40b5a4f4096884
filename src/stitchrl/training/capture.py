"""Capture of a pack's update as CUDA graphs, which replay without Python or kernel launches."""

import torch

from stitchrl.training.learner import Learner


def warm_up(learner: Learner) -> None:
    """Run every tick so that all buffers exist, then undo the training that this did."""
    before = {name: tensor.clone() for name, tensor in learner.agent.state_dict().items()}
    for _ in range(3):
        for tick in range(learner.agent.ticks):
            learner.update(tick)
    learner.agent.load_state_dict(before)


def capture(learner: Learner) -> None:
    """Replace the learner's updates by one graph for each tick."""
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        warm_up(learner)
    torch.cuda.current_stream().wait_stream(side)

    for tick in range(learner.agent.ticks):
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=side):  # the default one may be another GPU's
            learner.update(tick)
        learner.updates[tick] = graph.replay


def prepare_updates(learner: Learner) -> None:
    """Make the learner's updates as quick as its device allows."""
    if learner.members.device.type == "cuda" and learner.agent.capturable:
        capture(learner)
