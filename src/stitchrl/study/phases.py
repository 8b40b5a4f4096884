"""The chain of phases that makes up a run."""

from dataclasses import replace

from stitchrl.agents.settings.base import Settings
from stitchrl.envs.spec import Env
from stitchrl.errors import InputError
from stitchrl.study.plan import Phase, Task
from stitchrl.validation import to_json


def chain_of(agent: str, settings: Settings, seed: int, task: Task) -> list[Phase]:
    """Preparations, offline training and online training: those that the settings ask for."""
    data = task.source.id if task.source else None
    chain: list[Phase] = []

    def add(name: str, own: Settings, data: str | None, env: Env | None = None) -> None:
        deciding = {k: v for k, v in to_json(own).items() if k not in ("device", "threads")}
        parent = chain[-1].id if chain else None
        chain.append(Phase(name, own.version, deciding, seed, data, env, parent))

    online, preparations = getattr(settings, "online", None), settings.preparations()
    if online and not task.env:
        raise InputError("online training needs an 'env' for the task.")
    from_scratch = online and not (online.after or online.offline_share or preparations)
    if from_scratch and getattr(settings, "return_range", None):
        raise InputError("'return_range' is measured on a dataset, and this run learns from none.")
    if from_scratch or (agent == "random" and not data):
        add(agent, settings, None, task.env)
        return chain
    if not data:
        raise InputError("offline training needs 'data' or 'collect' for the task.")
    for name, own in preparations.items():
        add(name, own, data)
    if online and online.after:
        every = min(settings.snapshot_every or online.after, online.after)
        offline = {"steps": online.after, "snapshot_every": every, "online": None}
        add(agent, replace(settings, **offline), data)
    add(agent, settings, data, task.env if online else None)
    return chain
