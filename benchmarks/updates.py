"""Time per run and update, beside d3rlpy in the same process.

Both sides get the same data, sizes and threads, and both sample their own batches. stitchrl
trains its seeds as one pack; d3rlpy trains one at a time. Without d3rlpy, only our times show,
and then nothing but torch, NumPy and safetensors is needed.
"""

import argparse
import contextlib
import importlib.util
import io
import statistics
import time

import numpy as np
import torch
from machine import cpu_name

from stitchrl.agents import AGENTS
from stitchrl.agents.members import Members
from stitchrl.data.episodes import build_dataset
from stitchrl.data.log import Log
from stitchrl.data.options import Actions, DataOptions
from stitchrl.training import cpu
from stitchrl.training.capture import capture
from stitchrl.training.learner import HISTORY, Learner
from stitchrl.training.replay import OfflineReplay

DISCRETE = {"dqn": "dqn", "discrete-bc": "bc", "discrete-cql": "cql"}
TARGET_EVERY, QUANTILES = 2000, 200  # the thesis's; the quantiles are CQL's on images only


def make_arrays(agent, options):
    random, rows = np.random.default_rng(0), 20_000 if options.pixels else 100_000
    observations = random.standard_normal((rows, options.observations), np.float32)
    if options.pixels:
        observations = random.integers(256, size=(rows, 1, 84, 84), dtype=np.uint8)
    actions = random.uniform(-1, 1, (rows, options.actions)).astype(np.float32)
    return {
        "observations": observations,
        "actions": random.integers(options.actions, size=rows) if agent in DISCRETE else actions,
        "rewards": random.standard_normal(rows, np.float32),
        "terminals": np.zeros(rows, dtype=bool),
        "timeouts": np.arange(rows) % 1000 == 999,
    }


def ours(agent, hidden, arrays, options, device):
    actions = Actions(choices=options.actions) if agent in DISCRETE else Actions(low=-1, high=1)
    log = Log(**arrays, frame_stack=4 if options.pixels else 1)
    dataset = build_dataset(log, DataOptions(actions=actions))
    own = {"hidden": hidden, "batch_size": options.batch}
    if agent in ("dqn", "discrete-cql"):
        own["target_every"] = TARGET_EVERY
    if agent == "discrete-cql" and options.pixels:
        own["quantiles"] = QUANTILES
    settings = [AGENTS[DISCRETE.get(agent, agent)](**own)] * options.seeds
    spaces = dataset.observation_space, dataset.action_space
    members = Members(settings, range(options.seeds), *spaces, device)
    learner = Learner(members, OfflineReplay(dataset, device), dataset)
    if device.type == "cuda":
        capture(learner)

    def update():
        learner.advance()
        if learner.step % HISTORY == 0:
            learner.read_metrics()

    return update


def theirs(agent, hidden, arrays, options, device):
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        import d3rlpy

        encoder = d3rlpy.models.VectorEncoderFactory(list(hidden))
        normed = d3rlpy.models.VectorEncoderFactory(list(hidden), use_layer_norm=True)
        shared = {"batch_size": options.batch}
        picker, critic = None, {"target_update_interval": TARGET_EVERY}
        if options.pixels:
            [width] = hidden
            encoder = d3rlpy.models.PixelEncoderFactory(feature_size=width)
            picker = d3rlpy.dataset.FrameStackTransitionPicker(4)
            shared["observation_scaler"] = d3rlpy.preprocessing.PixelObservationScaler()
            if agent == "discrete-cql":
                critic["q_func_factory"] = d3rlpy.models.QRQFunctionFactory(n_quantiles=QUANTILES)
        one = {"encoder_factory": encoder, **shared}
        both = {"actor_encoder_factory": encoder, "critic_encoder_factory": encoder, **shared}
        config = {
            "bc": lambda: d3rlpy.algos.BCConfig(**one),
            "discrete-bc": lambda: d3rlpy.algos.DiscreteBCConfig(**one),
            "dqn": lambda: d3rlpy.algos.DQNConfig(**one, **critic),
            "discrete-cql": lambda: d3rlpy.algos.DiscreteCQLConfig(**one, **critic),
            "sac": lambda: d3rlpy.algos.SACConfig(**both),
            "cql": lambda: d3rlpy.algos.CQLConfig(alpha_learning_rate=0, **both),
            "td3bc": lambda: d3rlpy.algos.TD3PlusBCConfig(**both),
            "iql": lambda: d3rlpy.algos.IQLConfig(value_encoder_factory=encoder, **both),
            "awac": lambda: d3rlpy.algos.AWACConfig(**both),
            "rebrac": lambda: d3rlpy.algos.ReBRACConfig(
                **both | {"critic_encoder_factory": normed}
            ),
            "bcq": lambda: d3rlpy.algos.BCQConfig(
                imitator_encoder_factory=encoder, n_action_samples=10, **both
            ),
        }[agent]()
        dataset = d3rlpy.dataset.MDPDataset(**arrays, transition_picker=picker)
        algorithm = config.create(device="cuda:0" if device.type == "cuda" else "cpu:0")
        algorithm.build_with_dataset(dataset)
    return lambda: algorithm.update(dataset.sample_transition_batch(options.batch))


def seconds_per_update(update, duration, device):
    for _ in range(2):
        update()
    count, start = 0, time.perf_counter()
    while time.perf_counter() - start < duration:
        update()
        update()  # in pairs, since TD3+BC trains its actor on every other update
        count += 2
    if device.type == "cuda":
        torch.cuda.synchronize()
    return (time.perf_counter() - start) / count


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", default="bc,sac,td3bc,cql,dqn,discrete-cql")
    parser.add_argument("--pixels", action="store_true", help="Atari's, for the discrete agents")
    parser.add_argument("--hidden", default="64x64,256x256")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--batch", type=int, default=256)
    parser.add_argument("--observations", type=int, default=17)
    parser.add_argument("--actions", type=int, default=6)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=1.0, help="for each side in a round")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    options = parser.parse_args()

    device = torch.device(options.device)
    torch.set_num_threads(options.threads)
    with_peer = importlib.util.find_spec("d3rlpy") is not None
    hardware = torch.cuda.get_device_name() if device.type == "cuda" else cpu_name()
    print(f"{hardware}, {options.threads} thread(s), torch {torch.__version__}")
    print(f"{options.seeds} seeds, batch {options.batch}; medians of {options.rounds} rounds\n")
    print("| agent | hidden | stitchrl, ms per run | d3rlpy, ms | ratio |\n|---|---|---|---|---|")
    for agent in options.agents.split(","):
        arrays = make_arrays(agent, options)
        for sizes in options.hidden.split(","):
            arguments = agent, tuple(map(int, sizes.split("x"))), arrays, options, device
            own, peer = ours(*arguments), theirs(*arguments) if with_peer else None
            own_times, peer_times = [], []
            for _ in range(options.rounds):  # in turns, so that a busy spell slows both
                with cpu.tuned_for_training():
                    own_times.append(seconds_per_update(own, options.seconds, device))
                if peer:
                    peer_times.append(seconds_per_update(peer, options.seconds, device))
            own_ms = 1000 * statistics.median(own_times) / options.seeds
            versus = "not installed | "
            if peer:
                peer_ms = 1000 * statistics.median(peer_times)
                versus = f"{peer_ms:.2f} | {peer_ms / own_ms:.1f}×"
            print(f"| {agent} | {sizes} | {own_ms:.2f} | {versus} |", flush=True)


if __name__ == "__main__":
    main()
