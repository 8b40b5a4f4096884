# Offline SAC's predicted value against its true one as the dataset grows, beside CQL's. Small
# networks on locally collected data. Each dataset is the start of the next.
name: lecture-overestimation
seeds: [1, 2]
tasks:
  1,000 steps: {data: hopper-medium-local, size: 1000}
  10,000 steps: {data: hopper-medium-local, size: 10000}
  100,000 steps: {data: hopper-medium-local, size: 100000}
  1,000,000 steps: {data: hopper-medium-local, size: 1000000}
train: {steps: 8000, snapshot_every: 1000, batch_size: 128, hidden: [64, 64], actor_lr: 0.001, critic_lr: 0.001}
evaluate: {episodes: 3}
methods:
  Offline SAC: {agent: sac}
  CQL: {agent: cql, alpha: 20, action_samples: 2}
figures:
  values: {title: Overestimation on hopper-medium-local, show: values}
  returns: {title: Returns on hopper-medium-local}
