"""The yardstick for rocpd: one query over the profiler's views that scopes by launch."""

import sqlite3
import sys
import time
from pathlib import Path

# It reads each view once.
QUERY = """
WITH marked AS MATERIALIZED (
    SELECT stack_id, start, CASE WHEN category LIKE 'MARKER%' THEN "end" END AS closed
    FROM regions
    WHERE name = 'hipLaunchKernel' OR (category LIKE 'MARKER%' AND extdata ->> 'message' = :region)
), launches AS MATERIALIZED (
    SELECT stack_id, start <= MAX(closed) OVER (ORDER BY start) AS inside FROM marked
)
SELECT SUM(inside), COUNT(*), MAX(duration) FROM kernels JOIN launches USING (stack_id)
"""

database = sqlite3.connect(next(Path(sys.argv[1]).glob("*.db")))
began = time.perf_counter()
inside, total, _ = database.execute(QUERY, {"region": sys.argv[2]}).fetchone()
print(f"{inside} of {total}; seconds: {time.perf_counter() - began}")
