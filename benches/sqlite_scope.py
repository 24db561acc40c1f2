"""The yardstick for rocpd: the quickest queries that we know, over the profiler's views.

They find the one range, and then count the kernels that were launched in it.
"""

import sqlite3
import sys
import time
from pathlib import Path

RANGE = """
SELECT start, "end" FROM regions WHERE category LIKE 'MARKER%' AND extdata ->> 'message' = :region
"""
INSIDE = """
SELECT COUNT(*), MAX(duration) FROM kernels WHERE stack_id IN (
    SELECT stack_id FROM regions WHERE category LIKE 'HIP%' AND start BETWEEN :opened AND :closed
)
"""

database = sqlite3.connect(next(Path(sys.argv[1]).glob("*.db")))
began = time.perf_counter()
[(opened, closed)] = database.execute(RANGE, {"region": sys.argv[2]}).fetchall()
inside, _ = database.execute(INSIDE, {"opened": opened, "closed": closed}).fetchone()
print(f"{inside} inside; seconds: {time.perf_counter() - began}")
