rule download:
    output:
        study.download_record("{source}"),
    log:
        study.log("download-{source}"),
    params:
        job=JOB,
    conda:
        "../../envs/stitchrl.yaml"
    shell:
        "{params.job} download {wildcards.source} 2>&1 | tee {log}"


rule collect:
    output:
        study.dataset("{source}"),
    log:
        study.log("collect-{source}"),
    wildcard_constraints:
        source=study.sources_of("collected"),
    params:
        job=JOB,
    conda:
        "../../envs/stitchrl.yaml"
    shell:
        "{params.job} prepare {wildcards.source} 2>&1 | tee {log}"


rule prepare:
    input:
        lambda wildcards: [ancient(path) for path in study.downloads(wildcards.source)],
    output:
        study.dataset("{source}"),
    log:
        study.log("prepare-{source}"),
    wildcard_constraints:
        source=study.sources_of("file", "known", "url", "minari"),
    params:
        job=JOB,
    conda:
        "../../envs/stitchrl.yaml"
    shell:
        "{params.job} prepare {wildcards.source} 2>&1 | tee {log}"
