# Several GPUs on one host: snakemake --profile profiles/gpus [--resources gpu=N]
# Each job locks a GPU of its own. The count here keeps more from starting than can have one,
# which leaves the other cores to evaluation.
cores: all
resources:
  gpu: 2  # as many as CUDA_VISIBLE_DEVICES shows
set-resources:
  train: {gpu: 1}
  estimate: {gpu: 1}
keep-going: true
