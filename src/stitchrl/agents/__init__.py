"""The algorithms, one file each. Importing this package does not import torch."""

from stitchrl.agents import settings

AGENTS: dict[str, type[settings.Settings]] = {
    "random": settings.RandomSettings,
    "bc": settings.BCSettings,
    "sac": settings.SACSettings,
    "cql": settings.CQLSettings,
    "td3bc": settings.TD3BCSettings,
}
