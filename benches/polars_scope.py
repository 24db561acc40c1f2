"""The yardstick: scopes one process's trace by launch, and takes the 20 slowest dispatches."""

import sys
import time
from pathlib import Path
from typing import Literal

import polars as pl

folder, region = Path(sys.argv[1]), sys.argv[2]
engine: Literal["streaming", "in-memory"]
engine = "streaming" if sys.argv[3] == "streaming" else "in-memory"
began = time.perf_counter()


def scan(kind: str) -> pl.LazyFrame:
    return pl.scan_csv(next(folder.glob(f"*_{kind}_trace.csv")))


start, end = pl.col("Start_Timestamp"), pl.col("End_Timestamp")
ranges = (
    scan("marker_api")
    .filter((pl.col("Function") == region) & (end > start))
    .sort(start)
    .select(opened=start, closed=end.cum_max())
)
launches = scan("hip_api").select("Correlation_Id", launch=start)
kernels = scan("kernel").select(
    "Correlation_Id", pl.col("Kernel_Name").cast(pl.Categorical), duration=end - start
)
placed = (
    kernels.join(launches, on="Correlation_Id")
    .sort("launch")
    .join_asof(ranges, left_on="launch", right_on="opened")
    .with_columns(inside=(pl.col("launch") <= pl.col("closed")).fill_null(False))
    .collect(engine=engine)
)
slowest = placed.filter("inside").top_k(20, by="duration")
seconds = time.perf_counter() - began
print(f"{placed['inside'].sum()} of {placed.height}; {slowest.height} listed; seconds: {seconds}")
