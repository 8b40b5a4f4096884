"""Writes a report's files, for a study or for any table of scores."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from stitchrl.data import catalog
from stitchrl.errors import InputError, suggest
from stitchrl.files import write_bytes, write_json
from stitchrl.pipeline.store import FORMAT, read_record
from stitchrl.progress import say
from stitchrl.report import formats, tables
from stitchrl.report.analysis import Analysis
from stitchrl.report.figures import draw_figures
from stitchrl.report.page import Study, render_page
from stitchrl.report.scores import read_scores
from stitchrl.study.schema import Interval, Reference

MANIFEST = ".report.json"  # the files that the last report here wrote


def _overview(analysis: Analysis) -> str:
    counts = {"method": analysis.methods, "task": analysis.tasks, "run": analysis.runs}
    return ", ".join(f"{len(own):,} {noun}{'s' * (len(own) != 1)}" for noun, own in counts.items())


def _study_notes(study: Study) -> list[str]:
    notes = []
    for run in study["runs"]:
        who = f"{run['method']} on {run['task']}, seed {run['seed']}"
        if run["failure"]:
            notes.append(f"{who}: {run['failure']} at step {run['failed_at']:,}.")
        elif run["warning"]:
            notes.append(f"{who}: {run['warning']}.")
    for name, task in study["tasks"].items():
        if not task["env"]:
            notes.append(f"{name} has no environment, so its policies are trained but not scored.")
        if task["usual_env"]:
            notes.append(f"{name} is scored in {task['env']}, in place of {task['usual_env']}.")
        if task["data"] and (physics := task["summary"]["physics"]) and not physics["matches"]:
            notes.append(f"The data of {name} does not match the physics of {task['env']}.")
    if local := [name for name, task in study["tasks"].items() if task.get("collected")]:
        notes.append(f"The data of {', '.join(local)} was collected locally. It is not D4RL's.")
    return notes


def _metrics(analysis: Analysis) -> dict[str, Any]:
    returns = analysis.final.groupby(["method", "task"], sort=False)["return"].mean()
    metrics: dict[str, Any] = {method: {"return": {}} for method in analysis.methods}
    for (method, task), value in returns.items():
        metrics[method]["return"][task] = round(value, 6)
    for method, estimates in analysis.aggregates.items():
        metrics[method] |= {name: round(each.value, 6) for name, each in estimates.items()}
    return metrics


def _write(analysis: Analysis, scores_file: Path, out: Path, study: Study | None) -> Path:
    described = study["tasks"] if study else {}
    summaries = {name: task["summary"] for name, task in described.items() if task["data"]}
    data_returns = {
        name: own["return_mean"]
        for name, own in summaries.items()
        if own["return_mean"] is not None and not own["rewards_clipped"]
    }
    all_tables = tables.result_tables(analysis) if analysis.methods else []
    all_tables += [tables.datasets_table(summaries)] if summaries else []
    figures = draw_figures(analysis, data_returns) if analysis.methods else []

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
    files["metrics.json"] = json.dumps(_metrics(analysis), indent=1).encode() + b"\n"
    notes = analysis.notes() + (_study_notes(study) if study else [])
    references = {task: analysis.references[task] for task in analysis.normalised_tasks}
    page = render_page(
        study["name"] if study else scores_file.name,
        _overview(analysis),
        notes,
        all_tables,
        figures,
        references,
        study,
    )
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


def report_study(folder: Path) -> Path:
    study = read_record(folder / "study.json")
    references = {
        name: Reference(**task["reference"])
        for name, task in study["tasks"].items()
        if task["reference"]
    }
    scores = read_scores(folder / "scores.csv", decimal=".")
    analysis = Analysis(scores, references, study["interval"], study["baseline"])
    return _write(analysis, folder / "scores.csv", folder, study)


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
    page = _write(analysis, path, out, None)
    for note in analysis.notes():
        say(note)
    return page
