"""The HTML page: one file that needs nothing beside it."""

import base64
import json
import struct
from collections import defaultdict
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import jinja2

from stitchrl import __version__
from stitchrl.data.summary import describe
from stitchrl.files import without_unset
from stitchrl.pipeline.choice import best_file
from stitchrl.report.painter import Drawn
from stitchrl.report.ranking import advice, named
from stitchrl.report.tables import Table

Study = dict[str, Any]  # a study's study.json


def _image(figure: Drawn) -> dict[str, Any]:
    [pixels] = struct.unpack(">I", figure.png[16:20])
    source = "data:image/png;base64," + base64.b64encode(figure.png).decode()
    return {
        "source": source,
        "caption": figure.caption,
        "numbered": figure.numbered,
        "width": round(0.62 * pixels),
    }


def _settings(study: Study) -> list[tuple[str, str, list[str]]]:
    """A row for each method, or for each group of its tasks where their settings differ."""
    rows = []
    for method, by_task in study["settings"].items():
        groups = defaultdict(list)
        for task, settings in by_task.items():
            shown = without_unset(settings)
            pairs = tuple(f"{k}: {json.dumps(v)}".replace('"', "") for k, v in shown.items())
            groups[pairs].append(task)
        for pairs, tasks in groups.items():
            rows.append((method, ", ".join(tasks) if len(groups) > 1 else "", list(pairs)))
    return rows


def render_page(
    title: str,
    overview: str,
    notes: list[str],
    tables: list[Table],
    figures: list[Drawn],
    references: dict[str, Any],
    study: Study | None,
    in_order: bool = False,
    videos: Mapping[str, bytes | str] = {},
) -> str:
    """`in_order` shows figures and tables that have no place among the usual sections."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("stitchrl.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return templates.get_template("page.html.jinja").render(
        title=title,
        overview=overview,
        notes=notes,
        tables={table.name: table for table in tables},
        figures={figure.name: _image(figure) for figure in figures},
        references=references,
        study=study,
        in_order=in_order,
        settings=_settings(study) if study else [],
        describe=describe,
        advice=advice,
        named=named,
        best_file=best_file,
        gifs={t: base64.b64encode(v).decode() for t, v in videos.items() if isinstance(v, bytes)},
        videos=videos,
        tools={"stitchrl": __version__}
        | {name: version(name) for name in ("scipy", "pandas", "seaborn")},
    )
