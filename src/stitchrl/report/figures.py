"""Which figures a report has."""

import math
from collections.abc import Mapping
from dataclasses import replace

import matplotlib

from stitchrl.report import diagnostics
from stitchrl.report.analysis import Analysis
from stitchrl.report.painter import STYLE, Context, Drawn, Painter
from stitchrl.study.layout import DeclaredFigure


def _chosen(analysis: Analysis, declared: DeclaredFigure) -> list[str]:
    """Ranked by the final mean score. The baseline stays whatever its rank."""
    baseline = analysis.baseline
    means = {method: own["mean"].value for method, own in analysis.aggregates.items()}
    others = [method for method in declared.methods if method != baseline]
    others.sort(key=lambda method: -means.get(method, -math.inf))
    if declared.above_baseline:
        others = [m for m in others if means.get(m, -math.inf) > means.get(baseline, -math.inf)]
    kept = {baseline, declared.improvement_of, *others[: declared.best]}
    return [method for method in declared.methods if method in kept] or [baseline]


def _declared(analysis: Analysis, context: Context, name: str, declared: DeclaredFigure) -> Drawn:
    painter = Painter(analysis, context, _chosen(analysis, declared), declared.captions)
    over = analysis.baseline if declared.improvement else None
    if declared.show == "intervals":
        drawn = painter.intervals(over, declared.improvement_of)
    elif declared.setting:
        drawn = diagnostics.sweep(painter, context.sweeps, declared.setting)
    else:
        drawn = painter.curves() if declared.show == "curves" else diagnostics.values(painter)
    return replace(drawn, name=name, caption=declared.introduce(drawn.caption), numbered=True)


def draw_figures(
    analysis: Analysis, context: Context, declared: Mapping[str, DeclaredFigure]
) -> list[Drawn]:
    """Declared figures take the place of the usual ones, which show every method at once."""
    with matplotlib.rc_context(STYLE):
        if declared:
            return [_declared(analysis, context, *each) for each in declared.items()]
        painter = Painter(analysis, context, analysis.methods)
        drawn = [painter.curves()]
        if analysis.aggregates:
            drawn += [painter.intervals(), painter.profiles()]
        if analysis.improvements:
            drawn.append(painter.improvement())
        for setting in dict.fromkeys(name for point in context.sweeps for name in point.values):
            drawn.append(diagnostics.sweep(painter, context.sweeps, setting))
        if len(analysis.value_curves):
            drawn.append(diagnostics.values(painter))
    return drawn
