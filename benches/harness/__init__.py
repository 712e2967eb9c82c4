"""Benchmarks of recordfs, each against a floor or a peer measured in the same run."""
