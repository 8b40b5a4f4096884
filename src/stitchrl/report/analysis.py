"""Everything that a report states, worked out once from the scores."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from stitchrl.report import statistics
from stitchrl.report.cells import CELL, Cells, at_midpoint
from stitchrl.report.scores import RUN, VALUES
from stitchrl.report.statistics import Estimate
from stitchrl.study.schema import Anchors, Interval, Reference


@dataclass
class Analysis:
    scores: pd.DataFrame
    fixed_references: Mapping[str, Reference]
    interval: Interval = "t"
    chosen_baseline: str | None = None
    anchors: Anchors | None = None

    @cached_property
    def methods(self) -> list[str]:
        return list(self.scores["method"].unique())

    @cached_property
    def tasks(self) -> list[str]:
        return list(self.scores["task"].unique())

    @cached_property
    def baseline(self) -> str:
        cloning = [method for method in self.methods if method.casefold() == "bc"]
        return self.chosen_baseline or [*cloning, *self.methods][0]

    @cached_property
    def moments(self) -> dict[str, Cells]:
        # References are undiscounted returns, so they give no scale for an estimate.
        estimated = set(self.scores.loc[self.scores["kind"] == "estimate", "task"])
        references = {t: own for t, own in self.fixed_references.items() if t not in estimated}
        counts = self.runs.groupby(CELL, sort=False).size().rename("of").reset_index()
        moments = {}
        for when, scores in (("final", self.final), ("midpoint", self.midpoint)):
            found = scores.groupby(CELL, sort=False).agg(
                step=("step", "first"),
                mean=("return", "mean"),
                std=("return", "std"),
                runs=("return", "size"),
            )
            rows = counts.merge(found.reset_index(), "left", CELL)
            rows = rows.astype({"step": "Int64", "mean": float, "std": float, "runs": "Int64"})
            rows = rows.fillna({"runs": 0})[[*CELL, *found.columns, "of"]]
            moments[when] = Cells(rows, self.tasks, references, self.anchors)
        return moments

    @property
    def references(self) -> dict[str, Reference]:
        return self.moments["final"].references

    @property
    def normalised_tasks(self) -> list[str]:
        return list(self.references)

    @cached_property
    def pooled_tasks(self) -> list[str]:
        """Those in the aggregates. Discounted estimates are never pooled with returns."""
        played = self.scores.loc[self.scores["kind"] == "rollout", "task"].unique()
        return self.normalised_tasks or list(played) or self.tasks

    @property
    def score_name(self) -> str:
        return "Normalised score" if self.normalised_tasks else self.return_name

    @cached_property
    def return_name(self) -> str:
        kinds = set(self.scores["kind"])
        if "estimate" not in kinds:
            return "Return"
        return "Return or estimate" if "rollout" in kinds else "Estimated value"

    @cached_property
    def runs(self) -> pd.DataFrame:
        """Each run's last step, the step that its siblings reached, and whether it got there."""
        flags = {name: self.scores["status"] == name for name in ("failed", "unfinished")}
        last = self.scores["step"] == self.scores.groupby(RUN)["step"].transform("max")
        flags["unsupported"] = last & (self.scores["status"] == "unsupported")
        runs = (
            self.scores.assign(**flags)
            .groupby(RUN, sort=False)
            .agg(last=("step", "max"), **{name: (name, "any") for name in flags})
        )
        broken = runs[list(flags)].any(axis=1)
        reached = runs["last"].mask(broken)
        runs["final"] = reached.groupby(CELL, sort=False).transform("max")
        runs["whole"] = ~broken & (runs["last"] == runs["final"])
        return runs.reset_index()

    @cached_property
    def run_counts(self) -> dict[tuple[str, str], int]:
        return self.runs.groupby(CELL, sort=False).size().to_dict()

    @cached_property
    def scored(self) -> pd.DataFrame:
        usable = self.scores[self.scores["status"] != "unsupported"]
        return usable.dropna(subset="return").merge(self.runs, on=RUN)

    @cached_property
    def final(self) -> pd.DataFrame:
        """The last score of each whole run. One that stopped early has none."""
        return self.scored[self.scored["whole"] & (self.scored["step"] == self.scored["final"])]

    @cached_property
    def midpoint(self) -> pd.DataFrame:
        return at_midpoint(self.scored.dropna(subset="final"))

    @cached_property
    def curves(self) -> pd.DataFrame:
        grouped = self.scored.groupby([*CELL, "step"], sort=False)["return"]
        curves = grouped.agg(mean="mean", std="std", runs="size").reset_index()
        return curves.sort_values("step", kind="stable")

    @cached_property
    def value_curves(self) -> pd.DataFrame:
        """Up to where all runs have values: a mean of the survivors would hide an overflow."""
        grouped = self.scored.dropna(subset=VALUES).groupby([*CELL, "step"], sort=False)
        curves = grouped[VALUES].mean().assign(runs=grouped.size()).reset_index()
        curves = curves[curves["runs"] == curves.groupby(CELL)["runs"].transform("max")]
        return curves.sort_values("step", kind="stable")

    @cached_property
    def samples(self) -> dict[str, dict[str, np.ndarray]]:
        """Final scores by method and task: normalised, or raw if no task can be."""
        found = {key: rows["return"].to_numpy() for key, rows in self.final.groupby(CELL)}
        samples: dict[str, dict[str, np.ndarray]] = {}
        for method in self.methods:
            # Sorted, so that the resampling does not depend on the order of the table's rows.
            for task in sorted(self.pooled_tasks):
                if (returns := found.get((method, task))) is not None:
                    scores = self.references[task].score(returns) if self.references else returns
                    samples.setdefault(method, {})[task] = np.sort(scores)
        return samples

    @cached_property
    def aggregates(self) -> dict[str, dict[str, Estimate]]:
        return {
            method: statistics.aggregate(list(by_task.values()), self.interval)
            for method, by_task in self.samples.items()
        }

    def improvement(self, method: str, other: str) -> Estimate | None:
        """The probability that one beats the other, on the tasks that they share."""
        own, theirs = self.samples.get(method, {}), self.samples.get(other, {})
        shared = [task for task in own if task in theirs]
        if method == other or not shared:
            return None
        sides = [own[task] for task in shared], [theirs[task] for task in shared]
        return statistics.probability_of_improvement(*sides, self.interval)

    @cached_property
    def improvements(self) -> dict[str, Estimate]:
        found = {method: self.improvement(method, self.baseline) for method in self.samples}
        return {method: estimate for method, estimate in found.items() if estimate}

    @cached_property
    def incomplete_methods(self) -> set[str]:
        """Those whose aggregates lack a run or a task."""
        tasks = set(self.pooled_tasks)
        broken = self.runs[~self.runs["whole"] & self.runs["task"].isin(tasks)]
        lacking = {method for method in self.methods if set(self.samples.get(method, ())) != tasks}
        return lacking | set(broken["method"])

    def notes(self) -> list[str]:
        """What a reader must know before trusting the numbers."""
        notes = []
        unscaled = [task for task in self.tasks if task not in self.normalised_tasks]
        if unscaled and self.anchors:
            notes.append(
                f"{self.anchors.expert} does not end above {self.anchors.random} on "
                f"{', '.join(unscaled)}, so the two give no scale there."
            )
        if unscaled and self.normalised_tasks:
            notes.append(
                f"There are no reference scores for {', '.join(unscaled)}. Only raw returns are "
                "shown there, and they are left out of the aggregates."
            )
        elif unscaled:
            notes.append(
                f"There are no reference scores for {', '.join(unscaled)}, so raw returns are used."
                + " Aggregates are ruled by the task with the largest returns."
                * (len(self.pooled_tasks) > 1)
                + " They leave out the estimates." * (self.pooled_tasks != self.tasks)
            )
        gaps = {
            "unfinished": "{} is not finished on {}.",
            "unsupported": "{} ends too far from the log for an estimate on {}, which only the "
            "ranking shows.",
        }
        for gap, text in gaps.items():
            for method, own in self.runs[self.runs[gap]].groupby("method", sort=False):
                seeds = own.groupby("task", sort=False)["seed"].agg(", ".join)
                notes.append(
                    text.format(method, "; ".join(f"{t} (seeds {s})" for t, s in seeds.items()))
                )
        for run in self.runs[~self.runs[["whole", *gaps]].any(axis=1)].itertuples():
            what = "failed at" if run.failed else "stops early, at"
            notes.append(
                f"{run.method} on {run.task}, seed {run.seed}, {what} step {run.last:,}. "
                "It has no final score, and is left out of the final tables and the aggregates."
            )
        for method in self.methods:
            own = self.samples.get(method, {})
            if own and (lacking := [task for task in self.pooled_tasks if task not in own]):
                notes.append(
                    f"{method} has no final score on {', '.join(lacking)}. Its aggregates cover "
                    "only its other tasks, so they cannot be compared with the rest."
                )
        trained = self.runs[self.runs["final"] > 0].groupby(CELL, sort=False)["final"].max()
        shorter = trained[trained < trained.groupby("task").transform("max")]
        ends = shorter.reset_index().groupby(["method", "final"], sort=False)["task"].agg(", ".join)
        for (step, tasks), own in ends.reset_index().groupby(["final", "task"], sort=False):
            methods = list(own["method"])
            who = (
                f"{len(methods)} methods end"
                if len(methods) > 5
                else f"{'; '.join(methods)} end{'s' * (len(methods) == 1)}"
            )
            notes.append(
                f"{who} at step {step:,.0f} on {tasks}, where other methods go on for longer."
            )
        if len(counts := sorted(set(self.run_counts.values()))) > 1:
            notes.append(
                f"Cells have from {counts[0]} to {counts[-1]} seeds; the tables' CSV files say."
            )
        if single := [m for m, own in self.samples.items() if min(map(len, own.values())) == 1]:
            notes.append(f"One seed gives no interval, so {', '.join(single)} have none.")
        for column, value, text in (
            (
                "status",
                "shortened",
                "Runs were shortened on {}: these are not full-length results.",
            ),
            ("kind", "estimate", "The scores on {} are off-policy estimates, not rollouts."),
        ):
            if len(tasks := self.scores.loc[self.scores[column] == value, "task"].unique()):
                notes.append(text.format(", ".join(tasks)))
        return notes
