"""The algorithms, one file each. Importing this package does not import torch."""

from stitchrl.agents.settings import base, baselines, constrained, d3rlpy, pessimistic
from stitchrl.errors import InputError, suggest

OWN_AGENTS: dict[str, type[base.Settings]] = {
    "random": baselines.RandomSettings,
    "bc": baselines.BCSettings,
    "dqn": baselines.DQNSettings,
    "sac": baselines.SACSettings,
    "cql": pessimistic.CQLSettings,
    "td3bc": constrained.TD3BCSettings,
    "rebrac": constrained.ReBRACSettings,
    "iql": constrained.IQLSettings,
    "awac": constrained.AWACSettings,
    "brac": constrained.BRACSettings,
    "bcq": constrained.BCQSettings,
    "fisher_brc": constrained.FisherBRCSettings,
    "calql": pessimistic.CalQLSettings,
    "combo": pessimistic.COMBOSettings,
    "atac": pessimistic.ATACSettings,
}
AGENTS = OWN_AGENTS | d3rlpy.ALGORITHMS
PREPARATIONS: dict[str, type[base.Settings]] = {
    "sgi": base.PretrainingSettings,
    "behaviour": base.BehaviourSettings,
    "dynamics": base.DynamicsSettings,
}


def settings_class(agent: object) -> type[base.Settings]:
    """For one of AGENTS, or for a user's own as `module:Class`."""
    if isinstance(agent, str) and agent in AGENTS:
        return AGENTS[agent]
    if isinstance(agent, str) and ":" in agent:
        from stitchrl.agents.imported import imported_settings

        return imported_settings(agent)
    raise InputError(f"unknown agent '{agent}'. {suggest(agent, AGENTS)}")
