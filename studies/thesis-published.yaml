# The thesis's tables, rebuilt from the raw scores that it publishes. Nothing is trained.
name: thesis-published
published_tables_of: [thesis-mujoco.yaml, thesis-atari.yaml]
