"""folkmoot beside its peers. Each `bench_<name>.py` writes one section of docs/benchmarks.md."""
