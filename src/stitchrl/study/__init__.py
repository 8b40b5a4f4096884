"""From a study file to its runs, phases and packs. Nothing here imports torch."""
