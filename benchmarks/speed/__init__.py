"""How long things take, as ratios from one run."""
