"""What `inspect` prints, and what each report says of its datasets."""

from dataclasses import asdict
from typing import Any

import numpy as np

from stitchrl.data.dataset import Dataset
from stitchrl.envs.spec import Env

QUANTILES = {"min": 0, "q25": 0.25, "median": 0.5, "q75": 0.75, "max": 1}


def _returns(dataset: Dataset) -> dict[str, float | None]:
    returns = dataset.returns()
    known = len(returns) > 0
    return {
        "return_mean": float(returns.mean()) if known else None,
        "return_std": float(returns.std(ddof=1)) if len(returns) > 1 else None,
        **{
            f"return_{name}": float(np.quantile(returns, level)) if known else None
            for name, level in QUANTILES.items()
        },
    }


def _findings(dataset: Dataset) -> list[str]:
    findings = list(dataset.notes)
    if dataset.rewards_clipped:
        findings.append("The rewards are clipped to [-1, 1], so these returns are not game scores.")
    if dataset.rewards.min() == dataset.rewards.max():
        findings.append(f"Every reward is {dataset.rewards[0]:g}.")
    if not dataset.observation_space.pixels:
        flat = dataset.observations.reshape(len(dataset), -1)
        # A look at a few rows rules out nearly every column, so few are read whole.
        sample = flat[:: max(1, len(flat) // 1000)]
        suspects = np.flatnonzero((sample == flat[0]).all(0))
        constant = [int(each) for each in suspects if (flat[:, each] == flat[0, each]).all()]
        if constant and len(dataset) > 1:
            names = dataset.observation_space.names
            listed = ", ".join(names[each] if names else str(each) for each in constant[:20])
            findings.append(f"Observation columns that never vary ({len(constant)}): {listed}.")
    return findings


def _against(dataset: Dataset, env: Env) -> tuple[dict[str, Any] | None, list[str]]:
    """Refuses an environment of other spaces, and reports on one whose physics differs."""
    from stitchrl.envs.replay import OFF, replay
    from stitchrl.envs.simulator import Simulator

    simulator = Simulator(env, dataset.observation_space)
    simulator.check_actions(dataset.action_space)
    findings = []
    if not simulator.obeys_seed():
        findings.append(f"{env.id} starts differently under one seed, so scores will not repeat.")
    longest = int(np.diff(dataset.episode_ends, prepend=0).max())
    if simulator.step_limit and longest > simulator.step_limit:
        findings.append(
            f"The longest episode has {longest:,} steps, but {env.id} stops at "
            f"{simulator.step_limit:,}. If it hides resets, set 'max_episode_steps'."
        )
    physics = replay(dataset, simulator)
    if physics and not physics.matches:
        findings.append(
            f"The data does not match the physics of {env.id}: {physics.share_off:.0%} of replayed "
            f"steps err by more than {OFF:g}. Scores earned there will mislead."
        )
    return asdict(physics) if physics else None, findings


def summarise(dataset: Dataset, env: Env | None = None) -> dict[str, Any]:
    physics, env_findings = _against(dataset, env) if env else (None, [])
    observations, actions = dataset.observation_space, dataset.action_space
    return {
        "episodes": len(dataset.episode_ends),
        "unfinished_episodes": int((~dataset.finished).sum()),
        "steps": len(dataset),
        "transitions": len(dataset.transition_rows()),
        "terminals": int(dataset.terminals.sum()),
        "timeouts": int((dataset.finished & ~dataset.terminals[dataset.episode_ends - 1]).sum()),
        **_returns(dataset),
        "rewards_clipped": dataset.rewards_clipped,
        "observation_shape": list(_shown_shape(dataset)),
        "observation_fields": list(observations.keys or observations.names),
        "frame_stack": observations.stack,
        "action_kind": actions.kind,
        "action_size": actions.size,
        "action_space": str(actions),
        "action_fields": list(actions.names),
        "env": str(env) if env else None,
        "physics": physics,
        "warnings": _findings(dataset) + env_findings,
    }


def _shown_shape(dataset: Dataset) -> tuple[int, ...]:
    space = dataset.observation_space
    return space.shape[1:] if space.pixels and space.shape[0] == 1 else space.shape


def describe(summary: dict[str, Any]) -> dict[str, str]:
    """The summary as labelled lines for a person to read."""

    def fields(key: str) -> str:
        names = summary[key]
        shown = names if len(names) <= 24 else [*names[:20], "...", names[-1]]
        return f" ({', '.join(shown)})" if names else ""

    stack = f", stacked by {summary['frame_stack']}" if summary["frame_stack"] > 1 else ""
    lines = {
        "Episodes": "{episodes:,} ({timeouts:,} timed out, {unfinished_episodes:,} unfinished)",
        "Steps": "{steps:,} ({transitions:,} transitions, {terminals:,} terminals)",
    }
    lines = {label: text.format(**summary) for label, text in lines.items()}
    shape = "×".join(map(str, summary["observation_shape"]))
    lines["Observations"] = shape + stack + fields("observation_fields")
    lines["Actions"] = summary["action_space"] + fields("action_fields")
    label = "Clipped return" if summary["rewards_clipped"] else "Return"
    if summary["return_mean"] is None:
        lines[label] = "unknown: no episode is finished"
    else:
        spread = f" ± {summary['return_std']:.6g}" if summary["return_std"] is not None else ""
        quantiles = ", ".join(f"{name} {summary[f'return_{name}']:.6g}" for name in QUANTILES)
        lines[label] = f"{summary['return_mean']:.6g}{spread} ({quantiles})"
    if physics := summary["physics"]:
        verdict = "matches" if physics["matches"] else "does not match"
        lines["Physics"] = (
            f"{verdict} {summary['env']}: {physics['rows']:,} replayed steps err by "
            f"{physics['median_error']:.1e} in the median and {physics['max_error']:.1e} at most"
        )
    elif summary["env"]:
        lines["Physics"] = f"not checked: {summary['env']} cannot be set to an observed state"
    return lines
