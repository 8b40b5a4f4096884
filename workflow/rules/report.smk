rule scores:
    input:
        [ancient(path) for path in study.scores_inputs()],
    output:
        study.folder / "scores.csv",
        study.folder / "study.json",
        study.scores_record(),
    log:
        study.log(f"scores-{study.plan.name}"),
    params:
        job=JOB,
    conda:
        "../../envs/stitchrl.yaml"
    shell:
        "{params.job} scores 2>&1 | tee {log}"


rule report:
    input:
        rules.scores.output,
    output:
        study.folder / "report.html",
        study.folder / "summary.csv",
        study.folder / "metrics.json",
        study.folder / "tables/curves.csv",
    log:
        study.log(f"report-{study.plan.name}"),
    params:
        job=JOB,
    conda:
        "../../envs/stitchrl.yaml"
    shell:
        "{params.job} report 2>&1 | tee {log}"


# dvc.yaml cannot know a study's name, so its metrics and plots are copied to fixed paths.
rule latest:
    input:
        rules.all.input,
        copies=[study.folder / name for name in ("metrics.json", "summary.csv", "tables/curves.csv")],
    output:
        "latest/metrics.json",
        "latest/summary.csv",
        "latest/curves.csv",
    log:
        study.log("latest"),
    conda:
        "../../envs/stitchrl.yaml"
    shell:
        "cp {input.copies} latest/ 2> {log}"
