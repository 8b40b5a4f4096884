# From uniformly random play, discrete BCQ learns to balance the pole. Cloning cannot.
name: cartpole
seeds: [1, 2, 3]
tasks:
  cartpole-random: {collect: {policy: random, steps: 20000}, env: CartPole-v1}
train: {steps: 10000, snapshot_every: 5000, hidden: [64, 64]}
evaluate: {episodes: 20}
methods:
  BC: {agent: bc}
  BCQ: {agent: bcq}
