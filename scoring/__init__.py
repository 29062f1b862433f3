"""Episodes and verdicts in, statistics and reports out."""
