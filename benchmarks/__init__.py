"""Speed benchmarks of mixtab beside its peers. Run `python -m benchmarks --help`."""
