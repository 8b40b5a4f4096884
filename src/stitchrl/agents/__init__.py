"""The algorithms, one file each. Importing this package does not import torch."""

from stitchrl.agents.settings import base, baselines, constrained, d3rlpy, pessimistic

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
PHASES = AGENTS | PREPARATIONS  # all that the engine can train
