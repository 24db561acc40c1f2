"""Six launches of one kernel, among others, for counters and launch selection."""

from common import launch_abs, random_matrix

for _ in range(2):
    launch_abs(random_matrix(), times=3)
