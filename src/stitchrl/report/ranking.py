"""Policies ranked with no simulator, beside the behaviour that made the log."""

from collections.abc import Mapping
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from stitchrl.evaluate.settings import FEWEST_TRANSITIONS, MOST_OUTSIDE
from stitchrl.pipeline import choice
from stitchrl.report.painter import DATA_LINE, STYLE, Drawn, Painter
from stitchrl.report.scores import RUN
from stitchrl.report.tables import Table, digits_for, number, spread

LOG = "The logged behaviour"
SHOWN = 40  # policies of a task. The table's CSV has all
Tasks = Mapping[str, Mapping[str, Any]]  # those of study.json that have a ranking


def named(policy: Mapping[str, Any]) -> str:
    return f"{policy['method']}, seed {policy['seed']}, step {policy['step']:,}"


def marked(scores: pd.DataFrame, tasks: Tasks) -> pd.DataFrame:
    """Estimates that the data cannot support must not enter a mean or a curve."""
    unsupported = [
        (own["method"], name, str(own["seed"]), own["step"])
        for name, task in tasks.items()
        for own in task["ranking"]
        if own["verdict"] == choice.UNSUPPORTED
    ]
    found = pd.MultiIndex.from_frame(scores[[*RUN, "step"]]).isin(unsupported)
    return scores.assign(status=scores["status"].mask(found, "unsupported"))


def advice(name: str, task: Mapping[str, Any]) -> str:
    logged, best = task["logged"], task["best"]
    digits = digits_for([logged["value"]])
    if best:
        return (
            f"Recommended: {named(best)}. Its estimate is {number(best['value'], digits)}, against "
            f"{number(logged['value'], digits)} for the logged behaviour. An estimate can be "
            f"wrong, most of all where a small error ends an episode, so try the policy with a way "
            f"to fall back. Its file is {choice.best_file(name, 'safetensors')}."
        )
    verdicts = {own["verdict"] for own in task["ranking"]}
    if choice.TOO_LITTLE in verdicts:
        why = (
            f"only {logged['transitions']:,} transitions are held out, and an estimate needs "
            f"{FEWEST_TRANSITIONS:,}. Log more, or raise 'holdout'"
        )
    elif choice.TOO_SHORT in verdicts:
        why = "the fit is too short for its discount. Raise 'estimate.steps'"
    elif choice.NOT_ABOVE in verdicts:
        why = "none that the data supports clearly beats the logged behaviour"
    else:
        why = "each one failed, or strays too far from the logged actions for the data to judge it"
    return f"No policy is recommended: {why}. Each one's file is named in tables/ranking.csv."


def ranking_table(tasks: Tasks, discount: float) -> Table:
    caption = (
        f"Estimates of the return discounted by {discount:g}, in the log's reward units, from "
        "fitted Q evaluation on held-out episodes: the mean of two fits ± half their difference "
        "and the standard error of the gain over the log. "
        "Distance is from the logged action, as a share "
        "of its range (discrete: how often they differ). Outside is the share of states where "
        f"nothing like the policy's action was logged; above {MOST_OUTSIDE:.0%} the estimate is "
        "unsupported, and ranks last. The logged behaviour's value comes from its own rewards. Its "
        "estimate is made like a policy's, so the gap between the two shows the method's error."
    )
    header = ["Policy", "Value", "Over the log", "Distance", "Outside", "Verdict"]
    table, numbers = Table("ranking", caption, header, [], pd.DataFrame()), []
    for name, task in tasks.items():
        logged, ranking = task["logged"], task["ranking"]
        digits = digits_for([logged["value"], *(own["value"] for own in ranking)])
        rows = [
            [
                named(own),
                spread(own["value"], own["value"] - own["lowest"], digits),
                number(own["value"] - logged["value"], digits),
                f"{own['distance']:.0%}",
                f"{own['outside']:.0%}",
                own["verdict"],
            ]
            for own in ranking[:SHOWN]
        ]
        rows += [[f"and {len(ranking) - SHOWN:,} more"]] * (len(ranking) > SHOWN)
        place = sum(
            own["value"] > logged["value"] and own["verdict"] not in choice.RANKED_LAST
            for own in ranking
        )
        estimated = f"estimated at {number(logged['fitted'], digits)}"
        rows.insert(place, [LOG, number(logged["value"], digits), "", "", "", estimated])
        best = [(r, 1) for r, row in enumerate(rows) if row[-1] == choice.RECOMMENDED]
        table.add_block(name, rows, best)
        numbers += [{"task": name, **own, "logged_value": logged["value"]} for own in ranking]
    table.numbers = pd.DataFrame(numbers)
    return table


def ranking_figure(painter: Painter, tasks: Tasks) -> Drawn:
    with matplotlib.rc_context(STYLE):
        handles = painter.lines(painter.methods) | {LOG: Line2D([], [], **DATA_LINE)}
        figure, panels = painter.panels(handles, "Estimated value", list(tasks))
        for name, axes in panels.items():
            axes.axhline(tasks[name]["logged"]["value"], **DATA_LINE)
            ranking = pd.DataFrame(
                tasks[name]["ranking"], columns=["method", "verdict", "distance", "value"]
            )
            for (method, verdict), own in ranking.groupby(["method", "verdict"]):
                colour, chosen = painter.colours[method], verdict == choice.RECOMMENDED
                judged = chosen or verdict in (choice.ABOVE, choice.NOT_ABOVE)
                style: dict[str, Any] = {
                    "marker": "*" if chosen else "o",
                    "ms": 12 if chosen else 5,
                    "ls": "",
                }
                fill = colour if judged else "none"
                axes.plot(own["distance"], own["value"], color=colour, mfc=fill, **style)
            axes.set(xlabel="Distance from the logged actions")
            axes.set_xlim(left=0)
            axes.xaxis.set_major_formatter(PercentFormatter(1, 0))
        caption = (
            "Each policy's estimate against how far it strays from the log. A star marks the "
            "recommended one, and a hollow point one that the data cannot judge."
        )
        return painter.render("ranking", caption, figure)
