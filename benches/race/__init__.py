"""The race: fast_cluster timed through its Python API beside the fastest peers."""
