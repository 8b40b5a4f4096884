"""What a reader must know about a study, beyond what its scores show."""

from stitchrl.report.page import Study


def trial_stamp(study: Study) -> str:
    """Empty unless the study is unfinished, was shortened or had its data swapped."""
    parts = [f"shortened to {100 * study['shorten']:g}% of the steps"] if study["shorten"] else []
    if study["local"]:
        parts.append("on local stand-ins for the data")
    stamps = [f"A trial: {', '.join(parts)}."] if parts else []
    if left := study.get("unfinished"):
        stamps.append(f"Unfinished: {left:,} of {left + len(study['runs']):,} runs are missing.")
    return " ".join(stamps)


def study_notes(study: Study, score_notes: list[str]) -> list[str]:
    notes = [*filter(None, [trial_stamp(study)]), *score_notes]
    if study["left_out"]:
        notes.append(f"Left out, for want of a local stand-in: {', '.join(study['left_out'])}.")
    for run in study["runs"]:
        who = f"{run['method']} on {run['task']}, seed {run['seed']}"
        if run["failure"]:
            notes.append(f"{who}: {run['failure']} at step {run['failed_at']:,}.")
        elif run["warning"]:
            notes.append(f"{who}: {run['warning']}.")
    if pruned := dict.fromkeys(run["method"] for run in study["runs"] if run["pruned"]):
        notes.append(
            f"Snapshots of {'; '.join(pruned)} had been pruned before this evaluation, so their "
            "curves have fewer points."
        )
    for name, task in study["tasks"].items():
        if not (task["env"] or task.get("holdout")):
            notes.append(f"{name} has no environment and holds nothing out, so it is not scored.")
        if task["usual_env"]:
            notes.append(f"{name} is scored in {task['env']}, in place of {task['usual_env']}.")
        if task["data"] and (physics := task["summary"]["physics"]) and not physics["matches"]:
            notes.append(f"The data of {name} does not match the physics of {task['env']}.")
    if local := [name for name, task in study["tasks"].items() if task.get("collected")]:
        notes.append(
            f"The data of {', '.join(local)} was collected locally. It is no published dataset."
        )
    return notes
