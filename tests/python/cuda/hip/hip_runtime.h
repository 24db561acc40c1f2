// As much of HIP and roctx as probes/conformance.hip uses, on CUDA. Each call that a trace would
// show is printed to stderr. LOSE=N loses the Nth plain launch, and REPEAT=N makes it twice.
#pragma once
#include <cuda_runtime.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>

inline void note(const char* call) { std::fprintf(stderr, "call %s\n", call); }
#define NOTED(name, ...) (note("hip" #name), cuda##name(__VA_ARGS__))

inline int times_to_launch() {
    static int launches = 0;
    ++launches;
    auto chosen = [](const char* name) { return getenv(name) && atoi(getenv(name)) == launches; };
    return 1 - chosen("LOSE") + chosen("REPEAT");
}

#define hipLaunchKernelGGL(kernel, grid, block, lds, stream, ...) \
    for (int left = (note("hipLaunchKernel"), times_to_launch()); left > 0; --left) \
    kernel<<<grid, block, lds, stream>>>(__VA_ARGS__)

#define HIP_VERSION_MAJOR 7
#define __builtin_amdgcn_s_sleep(n) __nanosleep(n)

using hipError_t = cudaError_t;
using hipGraph_t = cudaGraph_t;
using hipGraphExec_t = cudaGraphExec_t;
using hipLaunchConfig_t = cudaLaunchConfig_t;
using hipStream_t = cudaStream_t;

#define hipHostMallocCoherent 0
#define hipHostMallocPortable cudaHostAllocPortable
#define hipMemcpyDeviceToDevice cudaMemcpyDeviceToDevice
#define hipMemcpyDeviceToHost cudaMemcpyDeviceToHost
#define hipMemcpyHostToDevice cudaMemcpyHostToDevice
#define hipStreamCaptureModeGlobal cudaStreamCaptureModeGlobal
#define hipSuccess cudaSuccess

#define hipGetErrorString cudaGetErrorString
#define hipGetLastError cudaGetLastError
#define hipHostMalloc(...) (note("hipHostMalloc"), cudaHostAlloc(__VA_ARGS__))
#define hipGraphInstantiate(ready, graph, ...) NOTED(GraphInstantiate, ready, graph, 0)

#define hipDeviceSynchronize() NOTED(DeviceSynchronize)
#define hipGetDeviceCount(...) NOTED(GetDeviceCount, __VA_ARGS__)
#define hipGraphLaunch(...) NOTED(GraphLaunch, __VA_ARGS__)
#define hipLaunchCooperativeKernel(...) NOTED(LaunchCooperativeKernel, __VA_ARGS__)
#define hipLaunchHostFunc(...) NOTED(LaunchHostFunc, __VA_ARGS__)
#define hipLaunchKernelExC(...) NOTED(LaunchKernelExC, __VA_ARGS__)
#define hipMalloc(...) NOTED(Malloc, __VA_ARGS__)
#define hipMemcpy(...) NOTED(Memcpy, __VA_ARGS__)
#define hipMemcpyAsync(...) NOTED(MemcpyAsync, __VA_ARGS__)
#define hipMemset(...) NOTED(Memset, __VA_ARGS__)
#define hipMemsetAsync(...) NOTED(MemsetAsync, __VA_ARGS__)
#define hipSetDevice(...) NOTED(SetDevice, __VA_ARGS__)
#define hipStreamBeginCapture(...) NOTED(StreamBeginCapture, __VA_ARGS__)
#define hipStreamCreate(...) NOTED(StreamCreate, __VA_ARGS__)
#define hipStreamEndCapture(...) NOTED(StreamEndCapture, __VA_ARGS__)

// The program finds these by name, so it must be linked with --export-dynamic.
extern "C" {
int roctxRangePushA(const char* message) { return note(message), 0; }
int roctxRangePop() { return note("close"), 0; }
uint64_t roctxRangeStartA(const char* message) { return note(message), 1; }
void roctxRangeStop(uint64_t) { note("close"); }
int roctxProfilerPause(uint64_t) { return note("roctxProfilerPause"), 0; }
int roctxProfilerResume(uint64_t) { return note("roctxProfilerResume"), 0; }
}
