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
  ATAC: {agent: atac, steps: 30000, beta: 16}
  IQL: {agent: iql, steps: 60000}
  BRAC-v: {agent: brac, steps: 10000, batch_size: 128}
  BRAC-p: {like: BRAC-v, penalty: policy}
  BCQ: {agent: bcq, steps: 10000, batch_size: 128}
  Fisher-BRC: {agent: fisher_brc, steps: 10000, batch_size: 128, critic_lr: 0.001}
  Cal-QL: {agent: calql, steps: 15000, batch_size: 128, critic_lr: 0.001, actor_lr: 0.001, action_samples: 2}
  COMBO: {like: Cal-QL, agent: combo, steps: 10000, model_hidden: [64, 64], rollout_starts: 5000}
  ATAC0: {like: ATAC, pessimism: absolute, steps: 20000, batch_size: 128}
