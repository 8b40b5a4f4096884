# ATAC's and ATAC0's score against β, beside the data's policy. Small networks on locally collected data.
name: lecture-beta
seeds: [1, 2]
tasks:
  hopper-medium-local: {size: 100000}
train: {steps: 12000, snapshot_every: 4000, batch_size: 128, hidden: [64, 64]}
evaluate: {episodes: 10}
methods:
  ATAC: {agent: atac, warmup: 4000, actor_lr: 0.000003, beta: [0, 0.0625, 1, 16, 256]}
  ATAC0: {like: ATAC, pessimism: absolute}
