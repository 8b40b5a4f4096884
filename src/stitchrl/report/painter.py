"""Draws scores: curves, intervals and profiles."""

import io
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from stitchrl.report import statistics
from stitchrl.report.analysis import Analysis
from stitchrl.report.statistics import Estimate
from stitchrl.report.tables import GAP, INTERVAL_NAMES, METRIC_NAMES
from stitchrl.study.layout import SweepPoint

WIDTH = 7.0  # inches: a paper's text width
STYLE = {
    **sns.axes_style("ticks"),
    **sns.plotting_context("paper"),
    "font.sans-serif": ["DejaVu Sans"],  # ships with Matplotlib, so every machine draws alike
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "text.parse_math": False,  # a label's $ is text
}
DATA_LINE: dict[str, Any] = {"color": "#555555", "linestyle": (0, (4, 3)), "linewidth": 1}
SWITCH_LINE: dict[str, Any] = {"color": "#222222", "linestyle": (0, (1, 2)), "linewidth": 1}


@dataclass(frozen=True)
class Drawn:
    name: str
    caption: str
    png: bytes
    pdf: bytes
    numbered: bool = False  # its name is its number


@dataclass(frozen=True)
class Context:
    """What a study knows beyond its scores."""

    data_returns: Mapping[str, float] = field(default_factory=dict)
    switches: Mapping[tuple[str, str], int] = field(default_factory=dict)  # to online training
    stamp: str = ""  # goes on every figure, which may travel without its caption
    sweeps: Sequence[SweepPoint] = ()
    value_bounds: Mapping[tuple[str, str], float] = field(default_factory=dict)


def _shortened(label: str) -> str:
    return label if len(label) <= 56 else f"{label[:36]}…{label[-19:]}"


def render(name: str, caption: str, figure: Figure) -> Drawn:
    png, pdf = io.BytesIO(), io.BytesIO()
    figure.savefig(png, format="png", dpi=200)
    figure.set_layout_engine("none")  # laid out once is enough
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return Drawn(name, caption, png.getvalue(), pdf.getvalue())


def palette_of(names: Sequence[str]) -> dict[str, Any]:
    # Reordered, so that the palette's two oranges are not both among its first five.
    distinct = [sns.color_palette("colorblind")[i] for i in (0, 1, 2, 4, 9, 3, 7, 5, 8, 6)]
    palette = distinct if len(names) <= 10 else sns.color_palette("husl", len(names))
    return dict(zip(names, palette, strict=False))


class Painter:
    """Draws some of a report's methods. Among few, each keeps one colour in every figure."""

    def __init__(
        self,
        analysis: Analysis,
        context: Context,
        methods: Sequence[str],
        captions: Mapping[str, str] | None = None,
    ) -> None:
        self.analysis, self.context, self.methods = analysis, context, methods
        self.names = {method: (captions or {}).get(method, method) for method in analysis.methods}
        self.colours = palette_of(analysis.methods if len(analysis.methods) <= 10 else methods)

    def render(self, name: str, caption: str, figure: Figure) -> Drawn:
        if self.context.stamp:
            figure.set_figheight(figure.get_figheight() + 0.2)
            figure.suptitle(self.context.stamp, fontsize=7, color="#a04000", wrap=True)
        return render(name, caption, figure)

    def _with_legend(self, width: float, height: float, handles: dict[str, Line2D]) -> Figure:
        labels = list(map(_shortened, handles))
        columns = max(1, min(len(labels), int(width / (0.55 + 0.07 * max(map(len, labels))))))
        height += 0.19 * math.ceil(len(labels) / columns)
        figure = Figure((width, height), layout="constrained")
        legend = figure.legend(
            handles.values(), ["-"] * len(labels), loc="outside lower center", ncols=columns
        )
        for text, label in zip(legend.get_texts(), labels, strict=True):
            text.set_text(label)  # passed directly, a label that starts with _ would be dropped
        return figure

    def lines(self, methods: Any) -> dict[str, Line2D]:
        return {self.names[m]: Line2D([], [], color=self.colours[m], lw=2) for m in methods}

    def panels(
        self, handles: dict[str, Line2D], ylabel: str, tasks: Sequence[str] = ()
    ) -> tuple[Figure, dict[str, Axes]]:
        """One for each task."""
        tasks = tasks or self.analysis.tasks
        columns = 2 if len(tasks) == 4 else min(3, len(tasks))
        rows = math.ceil(len(tasks) / columns)
        figure = self._with_legend(WIDTH if columns > 1 else 5, 2.5 * rows, handles)
        return figure, {
            task: figure.add_subplot(
                rows,
                columns,
                index + 1,
                title=_shortened(task),
                ylabel=ylabel * (index % columns == 0),
            )
            for index, task in enumerate(tasks)
        }

    def step_axis(self, axes: Axes) -> None:
        axes.set_xlabel("Step")
        axes.set_xlim(left=0)
        axes.xaxis.set(major_formatter=EngFormatter(sep=""), major_locator=MaxNLocator(5))

    def curves(self) -> Drawn:
        analysis, handles = self.analysis, self.lines(self.methods)
        data_returns = self.context.data_returns
        switches = {
            (t, step) for (m, t), step in self.context.switches.items() if m in self.methods
        }
        if switches:
            handles["Online from here"] = Line2D([], [], **SWITCH_LINE)
        if data_returns:
            handles["The data's mean"] = Line2D([], [], **DATA_LINE)
        figure, panels = self.panels(handles, analysis.return_name)
        by_task = dict(
            list(analysis.curves[analysis.curves["method"].isin(self.methods)].groupby("task"))
        )
        for task, axes in panels.items():
            for method, curve in by_task[task].groupby("method") if task in by_task else ():
                self._curve(axes, method, curve, analysis.run_counts[method, task])
            for step in sorted(step for own, step in switches if own == task):
                axes.axvline(step, **SWITCH_LINE)
            if task in data_returns:
                axes.axhline(data_returns[task], **DATA_LINE)
            self.step_axis(axes)
        caption = (
            f"{analysis.return_name} during training: the mean over seeds, with a band of one "
            "standard deviation."
        )
        if not analysis.runs["whole"].all():
            caption += " A number marks a point that has only that many runs."
        return self.render("curves", caption, figure)

    def _curve(self, axes: Axes, method: str, curve: Any, runs: int) -> None:
        colour, steps, mean = self.colours[method], curve["step"], curve["mean"]
        if steps.max() == 0:  # never trained
            axes.axhline(mean.iloc[0], color=colour)
            return
        marker = "o" if len(curve) <= 10 else None
        axes.plot(steps, mean, color=colour, marker=marker, ms=4, mec="white", mew=0.75)
        axes.fill_between(
            steps, mean - curve["std"], mean + curve["std"], color=colour, alpha=0.15, lw=0
        )
        changes = curve[curve["runs"] != curve["runs"].shift(fill_value=runs)]
        for point in changes.head(20).itertuples():
            where = point.step, point.mean
            axes.annotate(str(point.runs), where, (0, 4), textcoords="offset points", color=colour)

    def _bars(
        self, axes: Axes, estimates: Mapping[str, Estimate | None], labelled: bool = True
    ) -> None:
        axes.use_sticky_edges = False
        for row, (method, estimate) in enumerate(estimates.items()):
            if not estimate:
                continue
            value, low, high = estimate
            if not np.isnan(low):
                axes.barh(row, high - low, 0.6, low, color=self.colours[method], alpha=0.8, lw=0)
            axes.vlines(value, row - 0.3, row + 0.3, color="#222222", lw=1.3)
        gaps = self.analysis.incomplete_methods
        labels = [
            (_shortened(self.names[m]) + f" {GAP}" * (m in gaps)) * labelled for m in estimates
        ]
        axes.set_yticks(range(len(estimates)), labels)
        axes.set_ylim(len(estimates) - 0.4, -0.6)
        axes.xaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
        axes.tick_params(axis="y", length=0)
        axes.grid(axis="y", visible=False)
        axes.spines["left"].set_visible(False)

    def _chances(
        self, axes: Axes, estimates: Mapping[str, Estimate | None], labelled: bool
    ) -> None:
        self._bars(axes, estimates, labelled)
        axes.set(xlim=(-0.02, 1.02), xticks=[0, 0.25, 0.5, 0.75, 1] if labelled else [0, 0.5, 1])
        axes.axvline(0.5, **DATA_LINE)

    def intervals(self, over: str | None = None, of: str | None = None) -> Drawn:
        """With a panel for each method's chance of beating `over`, or of being beaten by `of`."""
        analysis, panels = self.analysis, len(METRIC_NAMES) + bool(over or of)
        aggregates = {m: analysis.aggregates.get(m, {}) for m in self.methods}
        labels = 0.06 * max(len(_shortened(self.names[method])) for method in aggregates)
        size = max(WIDTH, labels + 1.7 * panels), 0.9 + 0.27 * len(aggregates)
        figure = Figure(size, layout="constrained")
        for index, (metric, title) in enumerate(METRIC_NAMES.items()):
            axes = figure.add_subplot(1, panels, index + 1, title=title)
            self._bars(axes, {m: own.get(metric) for m, own in aggregates.items()}, index == 0)
        figure.set_layout_engine("constrained", wspace=0.08)
        figure.axes[1].set_xlabel(analysis.score_name)
        caption = f"Aggregates at the last step, with {INTERVAL_NAMES[analysis.interval]}."
        if other := of or over:
            name = _shortened(self.names[other])
            chances = {
                m: analysis.improvement(*((other, m) if of else (m, other))) for m in aggregates
            }
            axes = figure.add_subplot(1, panels, panels, title="Improvement")
            axes.set_xlabel(f"P({name} > ·)" if of else f"P(· > {name})")
            self._chances(axes, chances, labelled=False)
            whose = f"of {name} over each" if of else f"over {name}"
            caption += f" The last panel is the probability of improvement {whose}."
        return self.render("intervals", caption, figure)

    def improvement(self) -> Drawn:
        improvements, baseline = self.analysis.improvements, self.analysis.baseline
        figure = Figure((5, 0.75 + 0.27 * len(improvements)), layout="constrained")
        self._chances(
            figure.add_subplot(xlabel=f"P(method > {_shortened(baseline)})"), improvements, True
        )
        caption = f"The probability of improvement over {baseline}, with 95% intervals."
        return self.render("improvement", caption, figure)

    def profiles(self) -> Drawn:
        samples = self.analysis.samples
        pooled = np.concatenate([scores for own in samples.values() for scores in own.values()])
        margin = 0.03 * np.ptp(pooled) or 1
        thresholds = np.linspace(pooled.min() - margin, pooled.max() + margin, 300)
        figure = self._with_legend(5, 2.7, self.lines(samples))
        axes = figure.add_subplot()
        for method, own in samples.items():
            share, low, high = statistics.performance_profile(
                list(own.values()), thresholds, self.analysis.interval
            )
            sns.lineplot(x=thresholds, y=share, color=self.colours[method], estimator=None, ax=axes)
            axes.fill_between(thresholds, low, high, color=self.colours[method], alpha=0.06, lw=0)
        axes.set(xlabel=f"{self.analysis.score_name} τ", ylabel="Share of runs above τ")
        axes.margins(x=0)
        caption = "Performance profiles at the last step, with pointwise 95% bands."
        return self.render("profiles", caption, figure)
