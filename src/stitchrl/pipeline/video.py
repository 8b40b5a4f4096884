"""A short film of each task's best policy, where its environment can render."""

import multiprocessing
import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import contextmanager
from ctypes.util import find_library
from pathlib import Path

from stitchrl.envs.spec import Env
from stitchrl.evaluate.settings import Evaluation
from stitchrl.pipeline.store import read_record
from stitchrl.study.plan import Plan

Videos = Callable[[], dict[str, bytes | str]]  # each task's GIF, or why it has none


def _film(policy: Path, env: Env, evaluation: Evaluation) -> bytes:
    os.environ.update(SDL_VIDEODRIVER="dummy", SDL_AUDIODRIVER="dummy")  # pygame, with no window
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        for library in filter(find_library, ("OSMesa", "EGL")):
            os.environ.setdefault("MUJOCO_GL", library.lower())
    from stitchrl.evaluate.film import film

    return film(policy, env, evaluation)


def _outcome(future: Future[bytes]) -> bytes | str:
    error = future.exception()
    return " ".join(str(error).split())[:200] or type(error).__name__ if error else future.result()


@contextmanager
def filming(plan: Plan, folder: Path) -> Iterator[Videos]:
    """In another process: a graphics driver can crash it, and the report must not depend on one."""
    described = read_record(folder / "study.json")["tasks"]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        futures = {
            name: pool.submit(_film, Path(best["policy"]), task.env, plan.evaluation)
            for name, task in plan.tasks.items()
            if plan.video and task.env and (best := described[name].get("best"))
        }
        yield lambda: {name: _outcome(future) for name, future in futures.items()}
