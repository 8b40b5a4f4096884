stages:
  study:
    desc: Snakemake decides what is left to do, and DVC versions what came out.
    cmd: snakemake latest --cores ${cores} --config study='${study}'
    always_changed: true
    params:
      - study
      - ${study}:
    outs:
      # Without `persist`, DVC would delete every finished run before it starts.
      - results:
          persist: true
      - latest/summary.csv:
          cache: false
      - latest/curves.csv:
          cache: false
    metrics:
      - latest/metrics.json:
          cache: false

plots:
  - latest/curves.csv:
      title: Return during training
      template: workflow/curves.vega.json
      x: step
      y: mean
  - latest/summary.csv:
      title: Aggregates with their intervals
      template: workflow/summary.vega.json
      x: estimate
      y: method
