# The lecture's comparison on D4RL, with each paper's settings: MuJoCo version 2 and Adroit version 1.
# Most of its published scores are on version 0, which is other data, and the report says which.
# Adroit's simulator needs an environment of its own (docs/install.md). docs/lecture.md has the rest.
name: lecture
seeds: [1, 2, 3]
tasks: [
  halfcheetah-random-v2, halfcheetah-medium-v2, halfcheetah-medium-replay-v2, halfcheetah-medium-expert-v2, halfcheetah-expert-v2,
  hopper-random-v2, hopper-medium-v2, hopper-medium-replay-v2, hopper-medium-expert-v2, hopper-expert-v2,
  walker2d-random-v2, walker2d-medium-v2, walker2d-medium-replay-v2, walker2d-medium-expert-v2, walker2d-expert-v2,
  pen-human-v1, pen-cloned-v1, pen-expert-v1, door-human-v1, door-cloned-v1, door-expert-v1,
  hammer-human-v1, hammer-cloned-v1, hammer-expert-v1, relocate-human-v1, relocate-cloned-v1, relocate-expert-v1,
]

train: {steps: 1000000, snapshot_every: 50000, hidden: [256, 256, 256], observation_scaling: none}
evaluate: {episodes: 10}
keep_snapshots: 2
published: {file: published/lecture.csv, scale: normalised, source: "the lecture, from Fujimoto and Gu 2021 and Cheng et al. 2022"}

methods:
  BC: {agent: bc, hidden: [256, 256], lr: 0.0003, observation_scaling: standard, observation_epsilon: 0.001}
  TD3+BC: {agent: td3bc, hidden: [256, 256], observation_scaling: standard, observation_epsilon: 0.001}
  BRAC-p: {agent: brac, penalty: policy, alpha: 0.1, steps: 500000, hidden: [300, 300]}
  AWAC:
    agent: awac
    observation_scaling: standard
    observation_epsilon: 0.001
    per_task: {"*-v1": {temperature: 0.1}}
  Fisher-BRC:
    agent: fisher_brc
    behaviour_steps: 1000000
    behaviour_hidden: [256, 256]
    per_task: {"*-v2": {reward_shift: 5}}
  IQL:
    agent: iql
    hidden: [256, 256]
    log_std: 0
    per_task: {"*-v2": {return_range: 1000}, "*-v1": {expectile: 0.8}}
  CQL:
    agent: cql
    alpha: 10
    actor_lr: 0.00003
    observation_scaling: standard
    observation_epsilon: 0.001
    per_task: {"*-v1": {alpha: 1, actor_lr: 0.0001}}
  COMBO:
    agent: combo
    per_task:
      hopper-*: {termination: hopper}
      walker2d-*: {termination: walker2d, rollout_length: 1}
      halfcheetah-medium-v2: {alpha: 0.5}
      "*-replay-v2": {alpha: 0.5}
  ATAC: {agent: atac, beta: 16, steps: 1100000, warmup: 100000, actor_lr: 0.0000005}
  ATAC0: {like: ATAC, pessimism: absolute}
