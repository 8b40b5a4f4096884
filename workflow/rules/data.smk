rule download:
    output:
        study.download_record("{source}"),
    log:
        study.log("download-{source}"),
    conda:
        "../../envs/stitchrl.yaml"
    shell:
        "{JOB} download {wildcards.source} 2>&1 | tee {log}"


rule collect:
    output:
        study.dataset("{source}"),
    log:
        study.log("collect-{source}"),
    wildcard_constraints:
        source=study.sources_of("collected"),
    conda:
        "../../envs/stitchrl.yaml"
    shell:
        "{JOB} prepare {wildcards.source} 2>&1 | tee {log}"


rule prepare:
    input:
        lambda wildcards: [ancient(path) for path in study.downloads(wildcards.source)],
    output:
        study.dataset("{source}"),
    log:
        study.log("prepare-{source}"),
    wildcard_constraints:
        source=study.sources_of("file", "known", "url", "minari"),
    conda:
        "../../envs/stitchrl.yaml"
    shell:
        "{JOB} prepare {wildcards.source} 2>&1 | tee {log}"
