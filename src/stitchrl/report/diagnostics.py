"""Figures that explain scores: against a swept setting, and beside what the critics predicted."""

import contextlib
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from stitchrl.report.painter import DATA_LINE, SWITCH_LINE, Drawn, Painter, palette_of
from stitchrl.study.layout import SweepPoint

FAR = 10  # times the true values, beyond which predictions need a logarithmic axis


def values(painter: Painter) -> Drawn:
    curves = painter.analysis.value_curves
    curves = curves[curves["method"].isin(painter.methods)]
    shown = [method for method in painter.methods if method in set(curves["method"])]
    handles = painter.lines(shown) | {
        "Predicted": Line2D([], [], color="black"),
        "True": Line2D([], [], color="black", linestyle="--"),
    }
    runs, bounds = painter.analysis.runs, {}
    failed = set(runs.loc[runs["failed"], ["method", "task"]].itertuples(index=False, name=None))
    for task, own in curves.groupby("task"):
        found = {painter.context.value_bounds.get((m, task)) for m in own["method"].unique()}
        if len(found) == 1 and (bound := found.pop()) is not None:
            bounds[task] = bound
            handles["The most possible"] = Line2D([], [], **SWITCH_LINE)
    figure, panels = painter.panels(handles, "Discounted return")
    for task, axes in panels.items():
        own = curves[curves["task"] == task]
        for method, curve in own.groupby("method"):
            style = {"color": painter.colours[method], "marker": "o", "ms": 3 * (len(curve) < 4)}
            axes.plot(curve["step"], curve["predicted_value"], **style)
            axes.plot(curve["step"], curve["true_value"], linestyle="--", **style)
            if (method, task) in failed:
                last = curve.iloc[-1]
                axes.plot(last["step"], last["predicted_value"], "x", color=style["color"], ms=8)
        painter.step_axis(axes)
        if task in bounds:
            axes.axhline(bounds[task], **SWITCH_LINE)
        if own.empty:
            axes.text(0.5, 0.5, "No values were recorded", ha="center", transform=axes.transAxes)
        scale = max(own["true_value"].abs().max(), abs(bounds.get(task, 0)))
        if own["predicted_value"].abs().max() > FAR * scale > 0:
            axes.set_yscale("function", functions=(_signed_log, _signed_exp))
            _decade_ticks(axes)
    caption = (
        "The discounted return that the critics predict from the data's first observations, and "
        "the one that the policy earns in the simulator: means over seeds. Where they are far "
        "apart, the axis is sign(x)·ln(1 + |x|)."
    )
    if failed:
        caption += " A curve ends in a cross where one of its runs went on to fail."
    return painter.render("values", caption, figure)


def _signed_log(x: np.ndarray) -> np.ndarray:
    return np.sign(x) * np.log1p(np.abs(x))


def _signed_exp(x: np.ndarray) -> np.ndarray:
    return np.sign(x) * np.expm1(np.abs(x))


def _decade_ticks(axes: Axes) -> None:
    axes.autoscale_view()
    low, high = axes.get_ylim()
    every = int(np.ptp(_signed_log(np.array([low, high]))) // 14) + 1
    powers = [(sign, n) for sign in (1, -1) for n in range(every, 39, every)]
    ticks = {sign * 10.0**n: f"{'−' * (sign < 0)}1e{n}" for sign, n in powers} | {0.0: "0"}
    shown = {at: text for at, text in ticks.items() if low <= at <= high}
    axes.set_yticks(list(shown), list(shown.values()))


def _in_order(texts: Sequence[str]) -> list[str]:
    distinct = list(dict.fromkeys(texts))
    with contextlib.suppress(ValueError):
        return sorted(distinct, key=float)
    return distinct


def sweep(painter: Painter, points: Sequence[SweepPoint], setting: str) -> Drawn:
    """A line for each swept method, and for each value of whatever else it sweeps."""
    analysis = painter.analysis
    series: dict[str, dict[str, str]] = {}
    for point in points:
        if point.method in painter.methods and setting in point.values:
            others = [f"{key}={text}" for key, text in point.values.items() if key != setting]
            name = ", ".join([point.entry, *others])
            series.setdefault(name, {})[point.values[setting]] = point.method
    ticks = _in_order([text for own in series.values() for text in own])
    baseline = analysis.baseline
    level = baseline in painter.methods and baseline not in {point.method for point in points}
    colours = palette_of([*series, *[baseline] * level])
    handles = {
        painter.names.get(name, name): Line2D([], [], color=colour, lw=2)
        for name, colour in colours.items()
    }
    if painter.context.data_returns:
        handles["The data's mean"] = Line2D([], [], **DATA_LINE)

    cells = analysis.moments["final"]
    normalised = len(cells.references) == len(analysis.tasks)
    numbers = (cells.normalised if normalised else cells.rows).set_index(["task", "method"])
    figure, panels = painter.panels(
        handles, "Normalised score" if normalised else analysis.return_name
    )
    for task, axes in panels.items():
        for name, methods in series.items():
            places = [place for place, text in enumerate(ticks) if text in methods]
            own = numbers.loc[task].reindex([methods[ticks[place]] for place in places])
            axes.errorbar(places, own["mean"], own["std"], color=colours[name], marker="o", ms=4)
            for place, cell in zip(places, own.itertuples(), strict=True):
                if cell.runs < cell.of:
                    above = axes.get_xaxis_transform()
                    axes.text(place, 0.02, cell.runs, color=colours[name], transform=above)
        if level:
            axes.axhline(numbers.loc[(task, baseline), "mean"], color=colours[baseline])
        if (data := painter.context.data_returns.get(task)) is not None:
            axes.axhline(cells.references[task].score(data) if normalised else data, **DATA_LINE)
        crowded = sum(map(len, ticks)) > 70 / min(3, len(panels))
        axes.set_xticks(range(len(ticks)), ticks, rotation=45 * crowded)
        axes.set_xlabel(setting)
    caption = (
        f"The last score against {setting}, whose values are spaced evenly: the mean ± standard "
        "deviation over seeds."
    )
    if not analysis.runs["whole"].all():
        caption += " A number marks a value at which only that many runs finished."
    return painter.render(f"sweep-{setting}", caption, figure)
