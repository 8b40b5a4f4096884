# Relative pessimism (ATAC) never does worse than the data's policy. Absolute pessimism (ATAC0) can.
# The lecture's point, with rewards of our own.
name: lecture-bandit
bandit:
  rewards: [0.4, 0.6, 1.0, 0.4]
  behaviour: [0.5, 0.5, 0, 0]
  hypotheses:
    - [0.4, 0.6, 1.0, 0.4]      # the truth
    - [0.4, 0.6, 0.4, 1.0]      # fits the data as well
    - [0.2, 0, 0.1, 0.1]        # fits it badly, and is gloomy everywhere
  beta: [0, 0.5, 1, 1.5, 2, 2.5, 3, 4]
