# Learning from pixels, on locally collected Pong: about 25 minutes of CPU time.
name: pong
seeds: [42, 2509, 3333]
tasks: [pong-medium-local]

train: {steps: 4000, snapshot_every: 2000, batch_size: 32, hidden: [256], observation_scaling: mean_image}
evaluate: {episodes: 3}

methods:
  Random: {agent: random}
  BC: {agent: bc, lr: 0.0003, logit_penalty: 0.01}
  CQL: {agent: cql}
