# An output's name is a hash of all that decides it, so timestamps have nothing to add.


rule train:
    input:
        lambda wildcards: [ancient(path) for path in study.train_inputs(wildcards.pack)],
    output:
        study.train_record("{pack}"),
    log:
        study.log("train-{pack}"),
    priority: lambda wildcards: study.effort(wildcards.pack)
    threads: lambda wildcards: study.plan.packs[wildcards.pack].threads or 1
    resources:
        gpu=lambda wildcards: int(study.plan.packs[wildcards.pack].device == "cuda"),
    params:
        job=JOB,
    conda:
        "../../envs/stitchrl.yaml"
    shell:
        "{params.job} train {wildcards.pack} 2>&1 | tee {log}"


rule evaluate:
    input:
        ancient(study.train_record("{pack}")),
    output:
        study.evaluate_record("{pack}", "{scoring}"),
    log:
        study.log("evaluate-{pack}-{scoring}"),
    priority: 1000  # before any training, so that snapshots can be pruned as they come
    params:
        job=JOB,
    conda:
        "../../envs/stitchrl.yaml"
    shell:
        "{params.job} evaluate {wildcards.pack} {wildcards.scoring} 2>&1 | tee {log}"


rule estimate:
    input:
        lambda wildcards: [ancient(path) for path in study.estimate_inputs(wildcards.source)],
    output:
        study.estimate_record("{source}", "{scoring}"),
    log:
        study.log("estimate-{source}-{scoring}"),
    resources:
        gpu=lambda wildcards: int(study.plan.estimate_device(wildcards.source) == "cuda"),
    params:
        job=JOB,
    conda:
        "../../envs/stitchrl.yaml"
    shell:
        "{params.job} estimate {wildcards.source} 2>&1 | tee {log}"
