"""Network storage on this machine, for the tests and the benchmark: HTTP, S3 and a FUSE mount.

Each is a context manager, and each has a `Link` that sets its delay, rate and faults and counts
its traffic. Everything listens on the loopback address only.
"""
