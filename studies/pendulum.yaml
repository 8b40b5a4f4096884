# From uniformly random play, these agents learn to swing the pendulum up. Cloning cannot.
name: pendulum
seeds: [1, 2, 3]
tasks:
  pendulum-random: {collect: {policy: random, steps: 100000}, env: Pendulum-v1}
train: {steps: 20000, snapshot_every: 5000, hidden: [64, 64]}
evaluate: {episodes: 20}
methods:
  BC: {agent: bc}
  CQL: {agent: cql}
  IQL: {agent: iql, steps: 60000}
  ATAC: {agent: atac, steps: 40000, beta: 16}
