# The default study: small networks on locally collected data, in minutes on two cores.
# docs/studies.md describes every key.
name: default
seeds: [42, 2509, 3333]

tasks:
  halfcheetah-medium-local: {size: 100000}
  hopper-medium-local: {size: 100000}

train:
  steps: 12000
  snapshot_every: 3000
  batch_size: 128
  hidden: [64, 64]
  actor_lr: 0.001
  critic_lr: 0.001

evaluate: {episodes: 5}

methods:
  Random: {agent: random}
  BC: {agent: bc}
  Offline SAC: {agent: sac}
  TD3+BC: {agent: td3bc}
  CQL:
    agent: cql
    action_samples: 2  # the paper's 10 would take three times as long
    per_task:
      hopper-medium-local: {alpha: 20}  # narrow data needs a stronger penalty
