# A Slurm cluster, with the `slurm` extra: snakemake --profile profiles/slurm
# The folder must be on a file system that all nodes share. With `device: cuda` under `train` in
# the study, each training job asks for one GPU.
executor: slurm
jobs: 100
cores: 1000
latency-wait: 60
keep-going: true
# A job that is pre-empted, cancelled or out of time goes on from its checkpoint.
slurm-requeue: true
retries: 5
slurm-status-command: squeue  # it needs no accounting database
default-resources:
  # slurm_partition: NAME
  # slurm_account: NAME
  mem_mb: 4000 * attempt
  runtime: 60  # minutes
set-resources:  # a million Atari frames need about 16000 MB in prepare and train
  collect: {runtime: 120}
  prepare: {mem_mb: 8000 * attempt}
  train: {runtime: 480}
  evaluate: {runtime: 240}
  estimate: {runtime: 240}
