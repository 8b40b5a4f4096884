"""Means over seeds, ours or published: all that a table of scores needs."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from stitchrl.study.layout import Layout
from stitchrl.study.schema import Anchors, Reference

CELL = ["method", "task"]


def at_midpoint(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows at the step nearest to half of each cell's `final`; the earlier one wins a tie."""
    ranked = rows.assign(off=(rows["step"] - rows["final"] / 2).abs())
    steps = ranked.sort_values(["off", "step"]).drop_duplicates(CELL)[[*CELL, "step"]]
    return rows.merge(steps, on=[*CELL, "step"])


@dataclass
class Cells:
    """Returns at one moment, the last step or the midpoint."""

    rows: pd.DataFrame  # method, task, step, mean and std; for our own runs also `runs` and `of`
    tasks: Sequence[str]
    fixed_references: Mapping[str, Reference]
    anchors: Anchors | None = None  # methods whose means at this moment replace the references

    @cached_property
    def references(self) -> dict[str, Reference]:
        """For the tasks that can be normalised."""
        if not self.anchors:
            given = self.fixed_references
            return {
                t: given[t] for t in self.tasks if t in given and given[t].expert != given[t].random
            }
        means = self.rows.set_index(CELL)["mean"].to_dict()
        ends = self.anchors.random, self.anchors.expert
        pairs = {
            task: [means.get((end, task), float("nan")) for end in ends] for task in self.tasks
        }
        # An expert that does no better than random play would turn the scale upside down.
        return {
            t: Reference(random=low, expert=high) for t, (low, high) in pairs.items() if high > low
        }

    @cached_property
    def normalised(self) -> pd.DataFrame:
        rows = self.rows[self.rows["task"].isin(self.references)].copy()
        for task, reference in self.references.items():
            own = rows["task"] == task
            rows.loc[own, "mean"] = reference.score(rows["mean"])
            rows.loc[own, "std"] = reference.score(reference.random + rows["std"]).abs()
        return rows

    def mean_scores(self, methods: Sequence[str]) -> pd.Series:
        """Over the tasks that can be normalised; missing where a method lacks one of them."""
        scores = self.normalised.pivot(index="method", columns="task", values="mean")
        scores = scores.reindex(index=methods, columns=list(self.references)).astype(float)
        return scores.mean(axis=1, skipna=False)


def on_other_data(task: str, version: str) -> bool:
    ours, theirs = re.search(r"-(v\d+)$", task), re.match(r"v\d+", version.lower())
    return bool(ours and theirs and ours[1] != theirs[0])


def published_rows(layout: Layout) -> pd.DataFrame:
    rows = pd.DataFrame(list(map(vars, layout.published))).astype({"mean": float, "std": float})
    rows = rows.drop(columns="version").drop_duplicates([*CELL, "step"])
    return rows.assign(final=rows.groupby(CELL)["step"].transform("max"))


def published_cells(layout: Layout) -> dict[str, Cells]:
    """A method that is published at one step only has no midpoint."""
    rows = published_rows(layout)
    last = rows["step"] == rows["final"]
    references = {task: own for task, own in layout.references.items() if own}
    return {
        when: Cells(own.drop(columns="final"), list(layout.references), references, layout.anchors)
        for when, own in (("final", rows[last]), ("midpoint", at_midpoint(rows[~last])))
    }
