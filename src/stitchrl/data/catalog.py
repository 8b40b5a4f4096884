"""Datasets that are known by name: where each comes from, its environment and reference scores."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from stitchrl.data.options import Actions

BEHAVIOUR_POLICIES = Path(__file__).parent / "behaviour"

# The environment, and D4RL's published returns of a random and an expert policy.
ROBOTS = {
    "halfcheetah": ("stitchrl/HalfCheetah-v2", (-280.178953, 12135.0)),
    "hopper": ("stitchrl/Hopper-v2", (-20.272305, 3234.3)),
    "walker2d": ("stitchrl/Walker2d-v2", (1.629008, 4592.3)),
    "ant": ("stitchrl/Ant-v2", (-325.6, 3879.7)),
}
HANDS = {
    "pen": ("AdroitHandPen-v1", (96.262799, 3076.833102)),
    "door": ("AdroitHandDoor-v1", (-56.512833, 2880.569309)),
    "hammer": ("AdroitHandHammer-v1", (-274.856578, 12794.134825)),
    "relocate": ("AdroitHandRelocate-v1", (-6.425911, 4233.877798)),
}
QUALITIES = ("random", "medium", "expert", "medium-replay", "medium-expert", "full-replay")
# The games of DQN Replay, by the size of their minimal action set.
GAMES = {
    3: "freeway skiing",
    4: "atlantis breakout",
    6: "air-raid bowling carnival demon-attack name-this-game pong pooyan qbert "
    "space-invaders up-n-down",
    7: "assault",
    8: "gopher phoenix tutankham",
    9: "asterix beam-rider crazy-climber enduro ms-pacman video-pinball",
    10: "amidar time-pilot wizard-of-wor",
    14: "asteroids kung-fu-master",
    16: "journey-escape",
    18: "alien bank-heist battle-zone berzerk boxing centipede chopper-command double-dunk "
    "elevator-action fishing-derby frostbite gravitar hero ice-hockey jamesbond kangaroo "
    "krull montezuma-revenge pitfall private-eye riverraid road-runner robotank seaquest "
    "solaris star-gunner tennis venture yars-revenge zaxxon",
}
CHECKPOINTS = {"mixed": 1, "medium": 10, "expert": 50}


@dataclass(frozen=True)
class Known:
    env: str
    actions: Actions
    reference: tuple[float, float] | None = None
    max_episode_steps: int | None = None  # where D4RL's limit is not the environment's own
    # Exactly one of these says where the data comes from.
    d4rl_path: str | None = None
    atari_slice: tuple[str, int, int] | None = None  # game, run, checkpoint
    behaviour: Path | str | None = None  # a policy to collect with
    size: int = 1_000_000  # steps to collect


def _d4rl_path(robot: str, quality: str, version: int) -> str:
    stem = f"{robot}_{quality.replace('-', '_')}"
    if version > 0:
        return f"gym_mujoco_v{version}/{stem}-v{version}.hdf5"
    if quality == "medium-replay":
        stem = f"{robot.removesuffix('2d')}_mixed"
    return f"gym_mujoco/{stem}.hdf5"


def _atari(game: str, choices: int, run: int, checkpoint: int) -> Known:
    title = game.title().replace("-", "")
    return Known(f"ALE/{title}-v5", Actions(choices=choices), atari_slice=(title, run, checkpoint))


@cache
def catalog() -> dict[str, Known]:
    known = {}
    unit = Actions(low=-1.0, high=1.0)
    for robot, (env, reference) in ROBOTS.items():
        for quality in QUALITIES:
            for version in (2, 1) if quality == "full-replay" else (2, 1, 0):
                path = _d4rl_path(robot, quality, version)
                known[f"{robot}-{quality}-v{version}"] = Known(env, unit, reference, d4rl_path=path)
        if robot != "ant":
            policy = BEHAVIOUR_POLICIES / f"{robot}-medium.safetensors"
            known[f"{robot}-medium-local"] = Known(env, unit, reference, behaviour=policy)
    for hand, (env, reference) in HANDS.items():
        for quality in ("human", "cloned", "expert"):
            name, limit = f"{hand}-{quality}-v1", 100 if hand == "pen" else None
            known[name] = Known(env, unit, reference, limit, f"hand_dapg_v1/{name}.hdf5")
    for choices, games in GAMES.items():
        for game in games.split():
            for quality, checkpoint in CHECKPOINTS.items():
                for run in range(5):
                    known[f"{game}-{quality}-v{run}"] = _atari(game, choices, run + 1, checkpoint)
    known["pong-medium-local"] = Known(
        "ALE/Pong-v5", Actions(choices=6), behaviour="pong-player", size=100_000
    )
    return known


def local_stand_in(name: str) -> str | None:
    local = re.sub(r"-v\d$", "-local", name)
    return local if local in catalog() else None


def look_up(name: str) -> Known | None:
    epoch = re.fullmatch(r"(.+)-epoch-(\d{1,2})-v([0-4])", name)
    if epoch and int(epoch[2]) <= 50 and (same_game := catalog().get(f"{epoch[1]}-mixed-v0")):
        return _atari(epoch[1], same_game.actions.choices or 0, int(epoch[3]) + 1, int(epoch[2]))
    return catalog().get(name)
