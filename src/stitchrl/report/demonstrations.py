"""The tables and figures of the demonstrations that are solved exactly."""

import math
from collections.abc import Mapping

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from stitchrl.demonstrations import tabular
from stitchrl.demonstrations.bandit import pessimistic_policy
from stitchrl.demonstrations.schema import Bandit, Demonstrations, Problem
from stitchrl.report.painter import DATA_LINE, STYLE, WIDTH, Drawn, palette_of, render
from stitchrl.report.tables import Table, number

Exhibits = tuple[list[Table], list[Drawn]]


def _returns(problems: Mapping[str, Problem], learnt: Mapping[str, Mapping]) -> pd.DataFrame:
    rows = []
    for task, problem in problems.items():
        rows.append((task, "The data", np.nan, tabular.data_return(problem)))
        rows.append(
            (task, "BC", np.nan, tabular.expected_return(problem, tabular.imitation(problem)))
        )
        for method, q in learnt[task].items():
            earned = tabular.expected_return(problem, tabular.greedy(q))
            rows.append((task, method, max(q[problem.start].values()), earned))
    return pd.DataFrame(rows, columns=["task", "method", "predicted", "earned"])


def _q_table(problems: Mapping[str, Problem], learnt: Mapping[str, Mapping]) -> Table:
    methods = list(next(iter(learnt.values())))
    caption = "The values that were learnt. A dash is an action that is excluded."
    table, found = Table("q_values", caption, ["Action", *methods], [], pd.DataFrame()), []
    for task, problem in problems.items():
        rows = []
        for state, action in ((s, a) for s, own in problem.moves.items() for a in own):
            values = {method: q[state].get(action) for method, q in learnt[task].items()}
            rows.append([f"{state}: {action}", *(number(value, 2) for value in values.values())])
            found += [(task, state, action, *pair) for pair in values.items()]
        table.add_block(task, rows)
    table.numbers = pd.DataFrame(found, columns=["task", "state", "action", "method", "q"])
    return table


def _tabular(problems: Mapping[str, Problem]) -> Exhibits:
    learnt = {task: tabular.learners(problem) for task, problem in problems.items()}
    returns = _returns(problems, learnt)
    caption = (
        "The return that each method predicts at the start, and the one that it earns. Q starts at "
        f"0, or at {tabular.LOW_START:g} where it starts low."
    )
    table = Table("returns", caption, ["Method", "Predicted", "Earned"], [], returns)
    height = math.ceil(len(problems) / 2)
    figure = Figure((WIDTH, 0.3 + 2.2 * height), layout="constrained")
    for index, (task, own) in enumerate(returns.groupby("task", sort=False)):
        cells = [[c.method, number(c.predicted, 2), number(c.earned, 2)] for c in own.itertuples()]
        table.add_block(str(task), cells)
        axes = figure.add_subplot(height, min(2, len(problems)), index + 1, title=task)
        colours = palette_of(["predicted", "earned"])
        for shift, (name, colour) in zip((-0.2, 0.2), colours.items(), strict=True):
            bars = axes.barh(
                np.arange(len(own)) + shift, own[name], 0.4, color=colour, label=name.capitalize()
            )
            axes.bar_label(bars, [number(v, 1) * (not np.isnan(v)) for v in own[name]], padding=2)
        axes.set_yticks(range(len(own)), own["method"])
        axes.set(xlabel="Return", xmargin=0.3, ylim=(len(own) - 0.5, -0.5))
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return [table, _q_table(problems, learnt)], [render("returns", caption, figure)]


def _bandit(bandit: Bandit) -> Exhibits:
    arms = [f"arm {arm}" for arm in range(1, len(bandit.rewards) + 1)]
    rows = []
    for kind in ("Relative", "Absolute"):
        for beta in sorted(set(bandit.beta)):
            policy = pessimistic_policy(bandit, beta, kind == "Relative")
            rows.append((kind, beta, policy @ bandit.rewards, *policy))
    numbers = pd.DataFrame(rows, columns=["pessimism", "beta", "value", *arms])
    behaviour = float(np.dot(bandit.behaviour, bandit.rewards))
    caption = (
        "The true value of the policy that each kind of pessimism chooses. The data's policy earns "
        f"{behaviour:g}."
    )
    table = Table("bandit", caption, ["β", "Value", *map(str.capitalize, arms)], [], numbers)
    figure = Figure((5.5, 2.8), layout="constrained")
    axes = figure.add_subplot(xlabel="β", ylabel="True value")
    for kind, colour in palette_of(["Relative", "Absolute"]).items():
        own, name = numbers[numbers["pessimism"] == kind], f"{kind} pessimism"
        cells = [[f"{beta:g}", *(number(v, 3) for v in rest)] for _, beta, *rest in own.to_numpy()]
        table.add_block(name, cells)
        axes.plot(own["beta"], own["value"], color=colour, marker="o", ms=4, label=name)
    axes.axhline(behaviour, label="The data's policy", **DATA_LINE)
    figure.legend(loc="outside lower center", ncols=3)
    return [table], [render("bandit", caption, figure)]


def exhibits(study: Demonstrations) -> Exhibits:
    with matplotlib.rc_context(STYLE):
        parts = [_tabular(study.tabular)] if study.tabular else []
        parts += [_bandit(study.bandit)] if study.bandit else []
    return [t for own, _ in parts for t in own], [f for _, own in parts for f in own]
