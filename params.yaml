study: config.yaml  # the study file that `dvc repro` runs
cores: all
