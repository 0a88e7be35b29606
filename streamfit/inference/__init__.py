"""What the sums say: fits, intervals, thresholds, errors in x and the nonlinear step."""
