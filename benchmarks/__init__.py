"""Speed and memory benchmarks of the kit against other implementations. Run them with ``make bench``."""
