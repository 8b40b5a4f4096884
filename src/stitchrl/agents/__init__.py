"""The algorithms, one file each. Importing this package does not import torch."""

from stitchrl.agents import settings

AGENTS: dict[str, type[settings.Settings]] = {
    "random": settings.RandomSettings,
    "bc": settings.BCSettings,
    "dqn": settings.DQNSettings,
    "sac": settings.SACSettings,
    "cql": settings.CQLSettings,
    "td3bc": settings.TD3BCSettings,
}
PRETRAINING = "sgi"
PHASES = AGENTS | {PRETRAINING: settings.PretrainingSettings}  # all that the engine can train
