"""Turns a study into a report: `snakemake --cores N [--configfile studies/X.yaml]`."""

from snakemake.utils import min_version

from stitchrl.pipeline.workflow import open_workflow

min_version("9.27")

# There is no `configfile:` directive, because Snakemake would merge another study into it.
study = open_workflow(
    workflow.config_settings.configfiles,
    workflow.config_settings.config,
    main=workflow.is_main_process,
    dry=workflow.dryrun,
)
JOB = study.command(deployed=bool(workflow.deployment_settings.deployment_method))


wildcard_constraints:
    source="[0-9a-f]+",
    pack="[0-9a-f]+",
    scoring="[0-9a-f]+",


# A cluster's nodes often cannot reach the internet.
localrules:
    download,
    latest,


onerror:
    study.repeat_input_fault()


rule all:
    input:
        study.scores_record(),
        study.folder / "report.html",


include: "workflow/rules/data.smk"
include: "workflow/rules/runs.smk"
include: "workflow/rules/report.smk"
