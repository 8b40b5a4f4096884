"""Time per run and update, beside d3rlpy in the same process and beside the arithmetic floor.

Both sides get the same data, sizes and threads, and both sample their own batches. stitchrl
trains its seeds as one pack; d3rlpy trains one at a time. Without d3rlpy, only our times show,
and then nothing but torch, NumPy, safetensors and rich is needed.
"""

import argparse
import importlib.util
import statistics
import time
from contextlib import nullcontext
from functools import cache

import numpy as np
import torch
from machine import cpu_name
from peer import peer_update
from torch.utils.flop_counter import FlopCounterMode
from workloads import SUITES, make_arrays

from stitchrl.agents.members import Members
from stitchrl.data.episodes import build_dataset
from stitchrl.data.log import Log
from stitchrl.data.options import Actions, DataOptions
from stitchrl.nets import dense
from stitchrl.training import cpu
from stitchrl.training.capture import prepare_updates
from stitchrl.training.device import exact_arithmetic
from stitchrl.training.learner import HISTORY, Learner
from stitchrl.training.replay import OfflineReplay

HEADER = "work", "network", "members", "ms per run", "d3rlpy, ms", "ratio", "floor, ms", "over base"


def make_learner(work, members, device, **more):
    actions = Actions(choices=work.actions) if work.discrete else Actions(low=-1, high=1)
    log = Log(**make_arrays(work), frame_stack=4 if work.pixels else 1)
    dataset = build_dataset(log, DataOptions(actions=actions))
    spaces = dataset.observation_space, dataset.action_space
    pack = Members([work.settings(**more)] * members, range(members), *spaces, device)
    return Learner(pack, OfflineReplay(dataset, device), dataset)


def our_update(work, members, device, **more):
    learner = make_learner(work, members, device, **more)
    learner.step = work.first_step
    prepare_updates(learner)

    def update():
        learner.advance()
        if learner.step % HISTORY == 0:
            learner.read_metrics()

    return update


def seconds_each(update, duration, device):
    count, start = 0, time.perf_counter()
    while time.perf_counter() - start < duration:
        update()
        update()  # in pairs, since TD3+BC trains its actor on every other update
        count += 2
        if device.type == "cuda" and count % HISTORY == 0:
            torch.cuda.synchronize()
    if device.type == "cuda":
        torch.cuda.synchronize()
    return (time.perf_counter() - start) / count


@cache
def best_rate(precision, device):
    """Operations a second, in large square products."""
    dtype = torch.bfloat16 if precision == "bf16" else torch.float32
    sizes = [4096] if device.type == "cuda" else [512, 1024]
    rates = []
    with torch.no_grad():
        for size in sizes * 3:
            x = torch.randn(1, size, size, device=device, dtype=dtype)
            seconds = seconds_each(lambda x=x: dense.dense(x, x, x[:, :1], False), 0.1, device)
            rates.append(2 * size**3 / seconds)
    return max(rates)


class Untracked(nullcontext):
    """In place of the counter's hooks on modules, which Fisher-BRC's inner gradient trips."""

    parents = ("Global",)


def floor_seconds(work, device):
    """The products and convolutions of one run's update, at the best rate."""
    learner = make_learner(work, 1, device)
    learner.step = work.first_step
    learner.advance()
    onednn, dense.ONEDNN = dense.ONEDNN, False  # the counter does not know its products
    counter = FlopCounterMode(display=False)
    counter.mod_tracker = Untracked()
    with counter:
        learner.advance()
        learner.advance()
    dense.ONEDNN = onednn
    return counter.get_total_flops() / 2 / best_rate(learner.settings.precision, device)


def measure(work, options, device):
    """A row for each size of pack."""
    more = {"compile": True} if options.compile else {}
    sizes = options.members or work.members
    updates = {size: our_update(work, size, device, **more) for size in sizes}
    if work.base:
        updates |= {("base", size): our_update(work.base, size, device, **more) for size in sizes}
    if importlib.util.find_spec("d3rlpy"):
        for name in ["peer", *["compiled peer"] * (device.type == "cuda")]:
            if update := peer_update(work, device, compiled=name != "peer"):
                updates[name] = update
    times = {name: [] for name in updates}
    for _ in range(options.rounds + 1):  # in turns, so that a busy spell slows all
        for name, update in updates.items():
            with nullcontext() if isinstance(name, str) else cpu.tuned_for_training():
                update()
                times[name].append(1000 * seconds_each(update, options.seconds, device))
    times = {name: np.array(own[1:]) for name, own in times.items()}
    floor = 1000 * floor_seconds(work, device)
    peers = [times[name] for name in ("peer", "compiled peer") if name in times]
    for size in sizes:
        own, base = times[size] / size, times.get(("base", size))
        yield [
            work.name,
            work.network(),
            str(size),
            f"{statistics.median(own):.3g}",
            " / ".join(f"{statistics.median(peer):.3g}" for peer in peers),
            " / ".join(f"{statistics.median(peer / own):.2f}×" for peer in peers),
            f"{floor:.3g}",
            "" if base is None else f"{statistics.median(times[size] / base) - 1:+.0%}",
        ]


def main(words=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "suites", nargs="*", help=f"of {', '.join(SUITES)}; all by default, the first on a GPU only"
    )
    parser.add_argument("--only", default="", help="the works whose name holds this")
    parser.add_argument("--members", type=int, nargs="+")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.15, help="for each side in a round")
    parser.add_argument("--compile", action="store_true", help="with 'compile: true'")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    options = parser.parse_args(words)
    device = torch.device(options.device)
    torch.set_num_threads(options.threads)

    hardware = torch.cuda.get_device_name() if device.type == "cuda" else cpu_name()
    print(f"{hardware}, {options.threads} thread(s), torch {torch.__version__}")
    with exact_arithmetic():
        print(f"Products run at up to {best_rate('fp32', device) / 1e9:,.0f} GFLOP/s in float32.")
        for suite in options.suites or [
            s for s in SUITES if s != "thesis" or device.type == "cuda"
        ]:
            print(f"\n## {suite}\n\n| {' | '.join(HEADER)} |\n{'|---' * len(HEADER)}|")
            for work in SUITES[suite]:
                for row in measure(work, options, device) if options.only in work.name else ():
                    print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
