"""The start of one episode, as a GIF."""

import io
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from stitchrl.envs.simulator import Simulator, evaluation_seed
from stitchrl.envs.spec import Env
from stitchrl.errors import InputError
from stitchrl.evaluate.settings import Evaluation
from stitchrl.policy import load_policy
from stitchrl.training import cpu

FRAMES, FRAMES_A_SECOND = 100, 15
SIZE, COLOURS = 240, 64


def film(policy_file: Path, env: Env, evaluation: Evaluation) -> bytes:
    policy = load_policy(policy_file)
    metadata = Simulator(env).env.metadata
    if "rgb_array" not in metadata.get("render_modes", ()):
        raise InputError(f"{env.id} does not render")
    options = env.options | {"render_mode": "rgb_array"}
    if "depth_array" in metadata["render_modes"]:  # MuJoCo, whose pixels are costly with no GPU
        options = {"width": SIZE, "height": SIZE} | options
    simulator = Simulator(replace(env, options=options), policy.observation_space)
    rate = metadata.get("render_fps") or FRAMES_A_SECOND
    every = max(1, round(rate / FRAMES_A_SECOND))
    frames, seen = [], simulator.reset(evaluation_seed(evaluation.seed, 0))
    with cpu.threads(1), simulator.env:
        for step in range(FRAMES * every):
            if step % every == 0:
                frame = Image.fromarray(np.asarray(simulator.env.render()))
                frame.thumbnail((SIZE, SIZE))
                frames.append(frame.quantize(COLOURS, Image.Quantize.FASTOCTREE))
            seen, _, *ended = simulator.step(np.asarray(policy(seen)))
            if any(ended):
                break
    gif = io.BytesIO()
    duration = 1000 * every / rate
    frames[0].save(gif, "GIF", save_all=True, append_images=frames[1:], duration=duration, loop=0)
    return gif.getvalue()
