"""Speed and memory, as ratios to a peer in the same run. `make bench` runs them; docs/performance.md has the method."""
