"""What the switch to online training cost: the worst drop, and the regret."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from stitchrl.report.analysis import Analysis
from stitchrl.report.tables import NONE, Table, digits_for, number, shortfall, spread

CAPTION = (
    "Online fine-tuning, in normalised scores where the task has them. The worst drop is from the "
    "offline score to the lowest later point of the mean curve, and the worst seed's is that of "
    "one run. A percentage is of the offline score. Regret is the mean shortfall over the online "
    "steps, from 100 or, in raw returns, from the best point of any method's mean curve."
)


def _drop(curve: pd.Series, normalised: bool) -> tuple[float, float]:
    offline = curve.iloc[0]
    drop = offline - curve.min()
    return drop, 100 * drop / offline if normalised and offline > 0 else np.nan


def _measure(scores: pd.DataFrame, best: float, normalised: bool) -> dict[str, float]:
    """`scores` has a column for each seed, and its first row is at the switch."""
    mean = scores.mean(axis=1)
    regrets = np.average(best - scores.iloc[1:], axis=0, weights=np.diff(scores.index))
    seeds = [_drop(scores[seed], normalised) for seed in scores]
    return {
        "offline": mean.iloc[0],
        **dict(zip(("drop", "drop_percent"), _drop(mean, normalised), strict=True)),
        **dict(zip(("seed_drop", "seed_drop_percent"), max(seeds), strict=True)),
        "final": mean.iloc[-1],
        "final_std": scores.iloc[-1].std(),
        "regret": regrets.mean(),
        "regret_std": pd.Series(regrets).std(),
    }


def _drop_text(drop: float, percent: float, digits: int) -> str:
    return number(drop, digits) + ("" if np.isnan(percent) else f" ({percent:.0f}%)")


def fine_tuning_table(analysis: Analysis, switches: Mapping[tuple[str, str], int]) -> Table:
    found = []
    whole = dict(list(analysis.scored[analysis.scored["whole"]].groupby(["method", "task"])))
    best_means = analysis.curves.groupby("task")["mean"].max()
    for (method, task), switch in switches.items():
        cell = {"method": method, "task": task, "switch": switch, "runs": 0}
        if (rows := whole.get((method, task))) is not None:
            scores = rows.pivot(index="step", columns="seed", values="return").loc[switch:]
            scores, reference = scores.dropna(), analysis.references.get(task)
            scores = reference.score(scores) if reference else scores
            best = 100 if reference else best_means[task]
            if len(scores) > 1 and scores.index[0] == switch:
                cell |= {"runs": scores.shape[1]} | _measure(scores, best, bool(reference))
        if (method, task) in analysis.run_counts:
            found.append(cell | {"of": analysis.run_counts[method, task]})

    numbers = pd.DataFrame(found, columns=list(max(found, key=len, default=["task"])))
    header = ["Method", "Offline", "Worst drop", "Worst seed's", "Final", "Regret"]
    table = Table("fine_tuning", CAPTION, header, [], numbers)
    for task, own in numbers.groupby("task", sort=False):
        digits = digits_for(own.get("final", []))
        rows = [
            [
                cell.method + shortfall(cell),
                number(cell.offline, digits),
                _drop_text(cell.drop, cell.drop_percent, digits),
                _drop_text(cell.seed_drop, cell.seed_drop_percent, digits),
                spread(cell.final, cell.final_std, digits),
                spread(cell.regret, cell.regret_std, digits),
            ]
            if cell.runs
            else [cell.method + shortfall(cell), *[NONE] * 5]
            for cell in own.itertuples()
        ]
        table.add_block(str(task), rows)
    return table
