# Q-learning on a fixed dataset: it fails on actions that the data lacks, and it stitches where
# imitation cannot. The lecture's points, with states and rewards of our own.
name: lecture-tabular
tabular:
  Unseen actions:
    moves:                      # state: action: [next state, reward]
      S: {up: [A, -1], down: [B, -1]}
      A: {go: [G, -1], jump: [X, -10]}
      B: {go: [G, -3], jump: [X, -10]}
    episodes: [[up, go], [down, go]]
  Stitching:
    moves:
      S: {a: [M, -1], b: [M, -5]}
      M: {a: [G, -5], b: [G, -1]}
    episodes: [[a, a], [b, b]]
