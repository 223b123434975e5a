"""Runs a command and prints its cost last. A child's peak memory starts at its parent's, which is small here."""

import os
import sys
import time

started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
peak_mib = usage.ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10)
print(f"\n{time.perf_counter() - started} {usage.ru_utime + usage.ru_stime} {peak_mib}")
sys.exit(1 if status else 0)
