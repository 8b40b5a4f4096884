# The thesis's four questions in miniature: small networks and locally collected data, in under an
# hour on two cores. These are not the thesis's runs. docs/thesis.md has the results.
name: thesis-local
seeds: [42, 2509, 3333]
tasks:
  halfcheetah-medium-local: {size: 100000}
  hopper-medium-local: {size: 100000}

train: {steps: 16000, snapshot_every: 2000, batch_size: 128, hidden: [64, 64], actor_lr: 0.001, critic_lr: 0.001}
evaluate: {episodes: 5}
baseline: CQL

methods:
  Random: {agent: random}
  Online SAC: {agent: sac, online: true}
  Offline SAC: {agent: sac}
  BC: {agent: bc}
  CQL: {agent: cql, action_samples: 2, alpha: 5, per_task: {hopper-medium-local: {alpha: 20}}}
  CQL, half α: {like: CQL, alpha: 2.5, per_task: {hopper-medium-local: {alpha: 10}}}

  # The thesis's best variant of each kind has half α, so "CQL, half α" is their control.
  Amp, same: {like: CQL, augment: {kind: amplitude, same: true}}
  Amp, half α, same: {like: "CQL, half α", augment: {kind: amplitude, same: true}}
  GN, half α, same: {like: "CQL, half α", augment: {kind: gaussian, sigma: 0.01, same: true}}
  CURL, half α, BN: {like: "CQL, half α", ssl: {kind: curl, normalise: batch}}
  SPR, Amp, half α, same, BN: {like: "Amp, half α, same", ssl: {kind: spr, normalise: batch}}
  SGI, half α, BN: {like: "CQL, half α", ssl: {kind: sgi, normalise: batch}}

  Off-on: {like: CQL, online: {after: 4800, offline_share: 0, alpha: 0}}
  Off-on, α kept: {like: CQL, online: {after: 4800, offline_share: 0}}

tables:
  1-baselines: {title: CQL against its baselines, methods: [Random, Online SAC, Offline SAC, BC, CQL], show: both}
  2-augmentation: {title: Augmentation, methods: [CQL*, Amp*, GN*], show: both}
  3-self-supervision: {title: Self-supervision, methods: [CQL*, CURL*, SPR*, SGI*], show: both}
  4-fine-tuning: {title: Online fine-tuning, methods: [CQL, Online SAC, Off-on*], show: both}

figures:
  1-baselines: {title: CQL against its baselines, methods: [Random, Online SAC, Offline SAC, BC, CQL]}
  2-augmentation: {title: Augmentation, methods: [CQL*, Amp*, GN*]}
  3-self-supervision: {title: Self-supervision, methods: [CQL*, CURL*, SPR*, SGI*]}
  4-fine-tuning: {title: Online fine-tuning, methods: [CQL, Online SAC, Off-on*]}
  5-all: {title: All methods, show: intervals, improvement: true}
