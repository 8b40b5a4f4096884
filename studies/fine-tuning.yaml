# Ways to go on online from the same offline runs, with small networks and locally collected data.
# docs/online.md has the results.
name: fine-tuning
seeds: [1, 2, 3, 4, 5]
tasks:
  halfcheetah-medium-local: {size: 100000}
  hopper-medium-local: {size: 100000}
  pendulum-random: {collect: {policy: random, steps: 2000}, env: Pendulum-v1, reference: {random: -1227, expert: -150}}
train: {steps: 20000, snapshot_every: 2000, batch_size: 128, hidden: [64, 64], actor_lr: 0.001, critic_lr: 0.001}
evaluate: {episodes: 5}
methods:
  Mixed:
    agent: cql
    action_samples: 2
    online: {after: 10000, offline_share: 0.5}
    per_task: {hopper-medium-local: {alpha: 20}}
  Thesis: {like: Mixed, online: {offline_share: 0, alpha: 0}}
  Penalty kept: {like: Mixed, online: {offline_share: 0}}
  RLPD's mixing: {like: Mixed, online: {alpha: 0}}
  WSRL's warm-up: {like: Thesis, online: {warmup: 5000}}
  Cal-QL: {like: Mixed, agent: calql}
