"""Speed and scale beside the peers: `python -m benchmarks`."""
