"""Timings of seg-assets beside its peers. Run `python -m benchmarks --help`."""
