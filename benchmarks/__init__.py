"""Side-by-side timings. `python -m benchmarks --help` lists what can be run."""
