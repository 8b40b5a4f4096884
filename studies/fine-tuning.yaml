# Ways to go on online, from the same offline runs. Small networks and locally collected data.
name: fine-tuning
seeds: [1, 2, 3, 4, 5]
tasks:
  halfcheetah-medium-local: {size: 100000}
  hopper-medium-local: {size: 100000}
train: {steps: 20000, snapshot_every: 2000, batch_size: 128, hidden: [64, 64], actor_lr: 0.001, critic_lr: 0.001}
evaluate: {episodes: 5}
methods:
  CQL: {agent: cql, steps: 10000, action_samples: 2, per_task: {hopper-medium-local: {alpha: 20}}}
  Mixed: {like: CQL, steps: 20000, online: {after: 10000, offline_share: 0.5}}
