"""Writes a report's files, for a study or for any table of scores."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from stitchrl.data import catalog
from stitchrl.demonstrations.schema import Demonstrations
from stitchrl.errors import InputError, suggest
from stitchrl.files import write_bytes, write_json
from stitchrl.pipeline.choice import best_file
from stitchrl.pipeline.gather import gather
from stitchrl.pipeline.store import FORMAT, RESULTS, Store, read_record
from stitchrl.pipeline.video import Videos
from stitchrl.progress import say
from stitchrl.report import formats, ranking, tables
from stitchrl.report.analysis import Analysis
from stitchrl.report.cells import on_other_data, published_cells
from stitchrl.report.declared import beside_published, declared_table
from stitchrl.report.demonstrations import exhibits
from stitchrl.report.figures import draw_figures
from stitchrl.report.finetuning import fine_tuning_table
from stitchrl.report.notes import study_notes, trial_stamp
from stitchrl.report.page import Study, render_page
from stitchrl.report.painter import Context, Drawn, Painter
from stitchrl.report.scores import read_scores
from stitchrl.report.tables import Table
from stitchrl.study.expand import read_study
from stitchrl.study.layout import Layout
from stitchrl.study.schema import Interval, Reference
from stitchrl.validation import validate

MANIFEST = ".report.json"  # the files that the last report here wrote


def _overview(analysis: Analysis) -> str:
    counts = {"method": analysis.methods, "task": analysis.tasks, "run": analysis.runs}
    return ", ".join(f"{len(own):,} {noun}{'s' * (len(own) != 1)}" for noun, own in counts.items())


def _metrics(analysis: Analysis) -> dict[str, Any]:
    returns = analysis.final.groupby(["method", "task"], sort=False)["return"].mean()
    metrics: dict[str, Any] = {method: {"return": {}} for method in analysis.methods}
    for (method, task), value in returns.items():
        metrics[method]["return"][task] = round(value, 6)
    for method, estimates in analysis.aggregates.items():
        metrics[method] |= {name: round(each.value, 6) for name, each in estimates.items()}
    return metrics


def _stamped(table: Table, stamp: str) -> Table:
    """A table travels without its report, so each of its files says what it is."""
    if not stamp:
        return table
    return replace(
        table, caption=f"{stamp} {table.caption}", numbers=table.numbers.assign(note=stamp)
    )


def _write(
    analysis: Analysis,
    all_tables: list[Table],
    figures: list[Drawn],
    page: str,
    scores_file: Path,
    out: Path,
    attached: Mapping[str, bytes] = {},
) -> Path:
    files = {
        "summary.csv": formats.to_csv(tables.summary_frame(analysis)).encode(),
        "tables/curves.csv": formats.to_csv(analysis.curves).encode(),
    }
    for table in all_tables:
        files[f"tables/{table.name}.csv"] = formats.to_csv(table.numbers).encode()
        files[f"tables/{table.name}.md"] = formats.to_markdown(table).encode()
        files[f"tables/{table.name}.tex"] = formats.to_latex(table).encode()
    for figure in figures:
        files |= {
            f"figures/{figure.name}.png": figure.png,
            f"figures/{figure.name}.pdf": figure.pdf,
        }
    files |= attached
    files["metrics.json"] = json.dumps(_metrics(analysis), indent=1).encode() + b"\n"
    files["report.html"] = page.encode()

    if scores_file.resolve() in [(out / name).resolve() for name in files]:
        raise InputError(
            f"{scores_file}: the report would overwrite it. Give --out another folder."
        )
    if (out / MANIFEST).exists():  # what an earlier report left would pass for this one's
        earlier = set(read_record(out / MANIFEST)["files"]) - set(files)
        for path in out.glob("*/*"):
            if path.relative_to(out).as_posix() in earlier:
                path.unlink()
    write_json(out / MANIFEST, {"format": FORMAT, "files": list(files)})
    for name, content in files.items():
        write_bytes(out / name, content)
    return out / "report.html"


def _ranked(study: Study) -> ranking.Tasks:
    return {name: task for name, task in study["tasks"].items() if "ranking" in task}


def _context(study: Study, layout: Layout, summaries: Mapping[str, Any]) -> Context:
    data_returns = {
        name: own["return_mean"]
        for name, own in summaries.items()
        if own["return_mean"] is not None and not own["rewards_clipped"]
        if study["tasks"][name]["env"]
    } | {name: own["logged"]["value"] for name, own in _ranked(study).items()}
    switches = {
        (method, task): own["online"]["after"]
        for method, by_task in study["settings"].items()
        for task, own in by_task.items()
        if own.get("online") and own["online"]["after"]
    }
    bounds = {
        (method, task): bound
        for task, own in study["tasks"].items()
        for method, bound in own.get("value_bounds", {}).items()
    }
    return Context(data_returns, switches, trial_stamp(study), layout.sweeps, bounds)


def _study_tables(
    analysis: Analysis, study: Study, layout: Layout, summaries: Mapping[str, Any], context: Context
) -> list[Table]:
    datasets = [tables.datasets_table(summaries)] if summaries else []
    found = [*tables.result_tables(analysis), *datasets]
    for name, declared in layout.tables.items():
        if declared.show == "datasets":
            found += [
                replace(table, name=name, caption=declared.introduce(table.caption), numbered=True)
                for table in datasets
            ]
        elif analysis.methods:
            found.append(declared_table(name, declared, analysis.moments))
    if (fine_tuning := fine_tuning_table(analysis, context.switches)).rows:
        found.append(fine_tuning)
    if ranked := _ranked(study):
        found.append(ranking.ranking_table(ranked, study["estimation"]["discount"]))
    if layout.published and analysis.methods:
        stands_for = {name: own["stands_for"] or name for name, own in study["tasks"].items()}
        found.append(beside_published(analysis.moments, layout, stands_for))
    return [_stamped(table, trial_stamp(study)) for table in found]


def _published_tables(layout: Layout) -> list[Table]:
    same = tuple(own for own in layout.published if not on_other_data(own.task, own.version))
    if not same:
        raise InputError(f"every score of {layout.source} is on another version of the data.")
    layout = replace(layout, published=same)
    moments, stamp = published_cells(layout), f"Published in {layout.source}; not run here."
    return [_stamped(declared_table(*each, moments), stamp) for each in layout.tables.items()]


def report_study(folder: Path, videos: Videos = dict) -> Path:
    study = read_record(folder / "study.json")
    layouts = [validate(Layout, layout) for layout in study["layouts"]]
    references = {
        name: Reference(**task["reference"])
        for name, task in study["tasks"].items()
        if task["reference"]
    }
    scores = ranking.marked(read_scores(folder / "scores.csv", decimal="."), _ranked(study))
    anchors = layouts[0].anchors if layouts else None
    analysis = Analysis(scores, references, study["interval"], study["baseline"], anchors)
    figures: list[Drawn] = []
    attached: dict[str, bytes] = {}
    if study["tasks"]:
        summaries = {name: own["summary"] for name, own in study["tasks"].items() if own["data"]}
        context = _context(study, layouts[0], summaries)
        found = _study_tables(analysis, study, layouts[0], summaries, context)
        if analysis.methods:
            figures = draw_figures(analysis, context, layouts[0].figures)
        if ranked := _ranked(study):
            painter = Painter(analysis, context, analysis.methods)
            figures.append(ranking.ranking_figure(painter, ranked))
        notes, films = study_notes(study, analysis.notes()), videos()
        for name, task in study["tasks"].items():
            if best := task.get("best"):
                attached[best_file(name, "safetensors")] = Path(best["policy"]).read_bytes()
            if isinstance(film := films.get(name), bytes):
                attached[best_file(name, "gif")] = film
        overview, references = _overview(analysis), analysis.references
        page = render_page(
            study["name"], overview, notes, found, figures, references, study, videos=films
        )
    elif study.get("demonstrations"):
        found, figures = exhibits(validate(Demonstrations, study["demonstrations"]))
        page = render_page(study["name"], "Solved exactly", [], found, figures, {}, None, True)
    else:
        found = [table for layout in layouts for table in _published_tables(layout)]
        sources = "; ".join(dict.fromkeys(str(layout.source) for layout in layouts))
        note = (
            "Nothing was trained: every return is a published one, and the normalised scores are "
            "computed from those. Curves and intervals would need each seed's scores."
        )
        page = render_page(study["name"], f"Published in {sources}", [note], found, [], {}, None)
    return _write(analysis, found, figures, page, folder / "scores.csv", folder, attached)


def report_so_far(study_file: Path, overrides: Mapping[str, Any], out: Path) -> Path:
    """From the runs that the store has now, with the others marked as missing."""
    plan = read_study(study_file, overrides)
    if any(out.glob(".plan-*")):
        raise InputError(f"{out}: it holds the report of a finished study. Give another --out.")
    for own in (out / name for name in ("scores.csv", "study.json", "best")):
        if own.exists() and not all((out / name).exists() for name in (MANIFEST, "study.json")):
            raise InputError(f"{own}: it is not from a study's report. Give another --out.")
    gather(plan, Store(RESULTS), out)
    return report_study(out)


def _references(tasks: Sequence[str], assignments: Sequence[str]) -> dict[str, Reference]:
    references = {}
    for task in tasks:
        if (known := catalog.look_up(task.lower())) and known.reference:
            references[task] = Reference(random=known.reference[0], expert=known.reference[1])
    for assignment in assignments:
        task, _, pair = assignment.rpartition("=")
        if task not in tasks:
            raise InputError(f"--reference {assignment}: no such task. {suggest(task, tasks)}")
        try:
            random, expert = map(float, pair.split(","))
        except ValueError:
            random = expert = math.nan
        if not math.isfinite(random + expert):
            raise InputError(f"--reference {assignment}: write it as TASK=RANDOM,EXPERT.")
        references[task] = Reference(random=random, expert=expert)
    return references


def report_table(
    path: Path,
    out: Path,
    interval: Interval,
    baseline: str | None,
    references: Sequence[str],
    decimal: str | None,
) -> Path:
    scores = read_scores(path, decimal)
    if scores.empty:
        raise InputError(f"{path}: it has a header but no scores.")
    if baseline and baseline not in (methods := list(scores["method"].unique())):
        raise InputError(f"--baseline: {path} has no '{baseline}'. {suggest(baseline, methods)}")
    known = _references(list(scores["task"].unique()), references)
    analysis = Analysis(scores, known, interval, baseline)
    found, figures = tables.result_tables(analysis), draw_figures(analysis, Context(), {})
    notes = analysis.notes()
    page = render_page(
        path.name, _overview(analysis), notes, found, figures, analysis.references, None
    )
    written = _write(analysis, found, figures, page, path, out)
    for note in notes:
        say(note)
    return written
