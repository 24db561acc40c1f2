// Squares numbers on the GPU, and exits 0 only if every answer is right.
#include <hip/hip_runtime.h>

#include <cstdio>

__global__ void square_all(int* values) { values[threadIdx.x] = threadIdx.x * threadIdx.x; }

int main() {
    constexpr int count = 256;
    int host[count] = {};
    int* device = nullptr;
    hipError_t status = hipMalloc(&device, sizeof host);
    if (status == hipSuccess) {
        square_all<<<1, count>>>(device);
        status = hipGetLastError();
    }
    if (status == hipSuccess) status = hipMemcpy(host, device, sizeof host, hipMemcpyDeviceToHost);
    if (status != hipSuccess) {
        std::fprintf(stderr, "HIP error: %s\n", hipGetErrorString(status));
        return 1;
    }
    for (int i = 0; i < count; ++i) {
        if (host[i] != i * i) {
            std::fprintf(stderr, "%d squared came back as %d\n", i, host[i]);
            return 1;
        }
    }
    return 0;
}
