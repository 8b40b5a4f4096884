"""The report's figures."""

import io
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from stitchrl.report import statistics
from stitchrl.report.analysis import Analysis
from stitchrl.report.statistics import Estimate
from stitchrl.report.tables import INTERVAL_NAMES, METRIC_NAMES, method_label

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


@dataclass(frozen=True)
class Drawn:
    name: str
    caption: str
    png: bytes
    pdf: bytes


def _render(name: str, caption: str, figure: Figure) -> Drawn:
    png, pdf = io.BytesIO(), io.BytesIO()
    figure.savefig(png, format="png", dpi=200)
    figure.set_layout_engine("none")  # laid out once is enough
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return Drawn(name, caption, png.getvalue(), pdf.getvalue())


def _shortened(label: str) -> str:
    return label if len(label) <= 48 else f"{label[:30]}…{label[-17:]}"


class Painter:
    """Each method keeps one colour in every figure."""

    def __init__(self, analysis: Analysis) -> None:
        self.analysis = analysis
        count = len(analysis.methods)
        # Reordered, so that the palette's two oranges are not both among its first five.
        distinct = [sns.color_palette("colorblind")[i] for i in (0, 1, 2, 4, 9, 3, 7, 5, 8, 6)]
        palette = distinct[:count] if count <= 10 else sns.color_palette("husl", count)
        self.colours = dict(zip(analysis.methods, palette, strict=True))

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

    def _lines(self, methods: Any) -> dict[str, Line2D]:
        return {method: Line2D([], [], color=self.colours[method], lw=2) for method in methods}

    def curves(self, data_returns: Mapping[str, float]) -> Drawn:
        analysis, handles = self.analysis, self._lines(self.analysis.methods)
        if data_returns:
            handles["The data's mean"] = Line2D([], [], **DATA_LINE)
        tasks = len(analysis.tasks)
        columns = 2 if tasks == 4 else min(3, tasks)
        rows = math.ceil(tasks / columns)
        figure = self._with_legend(WIDTH if columns > 1 else 5, 2.5 * rows, handles)
        by_task = dict(list(analysis.curves.groupby("task")))
        for index, task in enumerate(analysis.tasks):
            axes = figure.add_subplot(rows, columns, index + 1)
            for method, curve in by_task[task].groupby("method") if task in by_task else ():
                self._curve(axes, method, curve, analysis.run_counts[method, task])
            if task in data_returns:
                axes.axhline(data_returns[task], **DATA_LINE)
            axes.set(
                title=_shortened(task), xlabel="Step", ylabel="" if index % columns else "Return"
            )
            axes.set_xlim(left=0)
            axes.xaxis.set(major_formatter=EngFormatter(sep=""), major_locator=MaxNLocator(5))
        caption = (
            "Return during training: the mean over seeds, with a band of one standard deviation."
        )
        if not analysis.runs["whole"].all():
            caption += " A number marks a point that has only that many runs."
        return _render("curves", caption, figure)

    def _curve(self, axes: Axes, method: str, curve: Any, runs: int) -> None:
        colour, steps, mean = self.colours[method], curve["step"], curve["mean"]
        if steps.max() == 0:  # never trained
            axes.axhline(mean.iloc[0], color=colour)
            return
        marker = "o" if len(curve) <= 10 else None
        sns.lineplot(x=steps, y=mean, color=colour, marker=marker, ms=4, estimator=None, ax=axes)
        axes.fill_between(
            steps, mean - curve["std"], mean + curve["std"], color=colour, alpha=0.15, lw=0
        )
        changes = curve[curve["runs"] != curve["runs"].shift(fill_value=runs)]
        for point in changes.head(20).itertuples():
            where = point.step, point.mean
            axes.annotate(str(point.runs), where, (0, 4), textcoords="offset points", color=colour)

    def _bars(self, axes: Axes, estimates: Mapping[str, Estimate], labelled: bool = True) -> None:
        axes.use_sticky_edges = False
        for row, (method, (value, low, high)) in enumerate(estimates.items()):
            if not np.isnan(low):
                axes.barh(row, high - low, 0.6, low, color=self.colours[method], alpha=0.8, lw=0)
            axes.vlines(value, row - 0.3, row + 0.3, color="#222222", lw=1.3)
        labels = [_shortened(method_label(self.analysis, m)) if labelled else "" for m in estimates]
        axes.set_yticks(range(len(estimates)), labels)
        axes.set_ylim(len(estimates) - 0.4, -0.6)
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.tick_params(axis="y", length=0)
        axes.grid(axis="y", visible=False)
        axes.spines["left"].set_visible(False)

    def intervals(self) -> Drawn:
        aggregates = self.analysis.aggregates
        figure = Figure((WIDTH, 0.9 + 0.27 * len(aggregates)), layout="constrained")
        for index, (metric, title) in enumerate(METRIC_NAMES.items()):
            axes = figure.add_subplot(1, len(METRIC_NAMES), index + 1, title=title)
            self._bars(axes, {m: own[metric] for m, own in aggregates.items()}, labelled=index == 0)
        figure.set_layout_engine("constrained", wspace=0.08)
        figure.axes[1].set_xlabel(self.analysis.score_name)
        caption = f"Aggregates at the last step, with {INTERVAL_NAMES[self.analysis.interval]}."
        return _render("intervals", caption, figure)

    def improvement(self) -> Drawn:
        improvements, baseline = self.analysis.improvements, self.analysis.baseline
        figure = Figure((5, 0.75 + 0.27 * len(improvements)), layout="constrained")
        axes = figure.add_subplot(xlabel=f"P(method > {_shortened(baseline)})", xlim=(-0.02, 1.02))
        self._bars(axes, improvements)
        axes.set_xticks([0, 0.25, 0.5, 0.75, 1])
        axes.axvline(0.5, **DATA_LINE)
        caption = f"The probability of improvement over {baseline}, with 95% intervals."
        return _render("improvement", caption, figure)

    def profiles(self) -> Drawn:
        samples = self.analysis.samples
        pooled = np.concatenate([scores for own in samples.values() for scores in own.values()])
        margin = 0.03 * np.ptp(pooled) or 1
        thresholds = np.linspace(pooled.min() - margin, pooled.max() + margin, 300)
        figure = self._with_legend(5, 2.7, self._lines(samples))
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
        return _render("profiles", caption, figure)


def draw_figures(analysis: Analysis, data_returns: Mapping[str, float]) -> list[Drawn]:
    painter = Painter(analysis)
    with matplotlib.rc_context(STYLE):
        drawn = [painter.curves(data_returns)]
        if analysis.aggregates:
            drawn += [painter.intervals(), painter.profiles()]
        if analysis.improvements:
            drawn.append(painter.improvement())
    return drawn
