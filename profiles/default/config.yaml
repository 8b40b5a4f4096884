# Every output is named by a hash of what decides it, so Snakemake's other triggers would only
# repeat finished work.
rerun-triggers: [mtime]
# The default solver spends seconds on each choice among the hundreds of jobs of a large study.
scheduler: greedy
