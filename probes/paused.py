"""Two launches, three while the profiler is paused, and two more."""

import ctypes
import threading

from common import launch_abs, random_matrix

# PyTorch has no call for this. The library is the one that rocprofv3 preloads.
roctx = ctypes.CDLL("librocprofiler-sdk-roctx.so")
thread = ctypes.c_uint64(threading.get_native_id())

matrix = random_matrix()
launch_abs(matrix, times=2)
roctx.roctxProfilerPause(thread)
launch_abs(matrix, times=3)
roctx.roctxProfilerResume(thread)
launch_abs(matrix, times=2)
