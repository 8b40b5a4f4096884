# D4RL's door demonstrations. Adroit's simulator has its own environment: see docs/install.md.
name: adroit
seeds: [1, 2, 3]
tasks: [door-human-v1]
train: {steps: 20000, snapshot_every: 5000}
methods:
  Random: {agent: random}
  BC: {agent: bc}
  TD3+BC: {agent: td3bc}
