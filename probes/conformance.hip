// Runs one scenario, named by the argument; `--list` names them all.
//
// Each kernel counts its own runs on the GPU, and each scenario says what those counts must be. So
// an exit status of 0 vouches for the launches without asking the profiler.
//
// By and large, a kernel called in_* is launched inside the roctx range and one called out_* outside
// it. never_a never runs. The traces in recorded/conformance are of these very launches: a change
// to a scenario needs a new recording.
#include <hip/hip_runtime.h>

#include <dlfcn.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <map>
#include <string>
#include <thread>

// ---- The kernels

enum Kernel { InA, InB, InC, InTemplate, OutA, OutB, OutSlow, NeverA, KernelCount };
const char* const kernel_names[KernelCount] = {
    "in_a", "in_b", "in_c", "in_template", "out_a", "out_b", "out_slow", "never_a",
};

// One work-item counts for the whole launch.
__device__ void count_run(int* runs, Kernel kernel) {
    if (blockIdx.x + blockIdx.y + threadIdx.x + threadIdx.y == 0) atomicAdd_system(&runs[kernel], 1);
}

extern "C" {
__global__ void in_a(int* runs) { count_run(runs, InA); }
__global__ void in_b(int* runs) { count_run(runs, InB); }
__global__ void in_c(int* runs) { count_run(runs, InC); }
__global__ void out_a(int* runs) { count_run(runs, OutA); }
__global__ void out_b(int* runs) { count_run(runs, OutB); }
__global__ void never_a(int* runs) { count_run(runs, NeverA); }

// Holds up its queue, so that the host gets well ahead of the GPU.
__global__ void out_slow(int* runs, int naps) {
    for (int nap = 0; nap < naps; ++nap) __builtin_amdgcn_s_sleep(1);
    count_run(runs, OutSlow);
}
}

// Its name has commas and spaces, to try the trace's quoting. It counts only if its workgroup
// really has Items work-items, which share their LDS.
template <class T, int Items>
__global__ void in_template(T* runs, const char*) {
    __shared__ T present[Items];
    if (blockDim.x * blockDim.y != Items) return;
    present[threadIdx.y * blockDim.x + threadIdx.x] = 1;
    __syncthreads();
    T total = 0;
    for (T one : present) total += one;
    if (total == Items) count_run(runs, InTemplate);
}

// ---- What the scenarios are made of

[[noreturn]] void fail(const std::string& why) {
    std::fprintf(stderr, "conformance: %s\n", why.c_str());
    std::exit(1);
}

void require_success(hipError_t status, const char* call) {
    if (status != hipSuccess) fail(std::string(call) + ": " + hipGetErrorString(status));
}
#define CHECK(call) require_success(call, #call)

// rocprofv3 preloads the roctx library, so nothing is linked: its file's name differs between
// installs. Without the profiler these calls do nothing.
template <class Result, class... Arguments>
Result roctx(const char* name, Arguments... arguments) {
    auto function = reinterpret_cast<Result (*)(Arguments...)>(dlsym(RTLD_DEFAULT, name));
    return function ? function(arguments...) : Result();
}

const char* const region = "probe_region";
void open_range(const char* message = region) { roctx<int>("roctxRangePushA", message); }
void close_range() { roctx<int>("roctxRangePop"); }

constexpr unsigned wave = 64;
constexpr size_t page = 4096;

int* runs;  // In pinned host memory, so that reading it launches no copy kernel.
char* first_buffer;
char* second_buffer;
hipStream_t stream;

void launch(void (*kernel)(int*), hipStream_t on = nullptr, unsigned workgroups = 1) {
    hipLaunchKernelGGL(kernel, workgroups, wave, 0, on, runs);
    CHECK(hipGetLastError());
}

void launch_slow() {
    hipLaunchKernelGGL(out_slow, 1, wave, 0, nullptr, runs, 20000);
    CHECK(hipGetLastError());
}

void wait_for_gpu() { CHECK(hipDeviceSynchronize()); }

// Makes a graph of what `work` puts on `stream`. None of it runs yet.
hipGraphExec_t capture(const std::function<void()>& work) {
    hipGraph_t graph;
    hipGraphExec_t ready;
    CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    work();
    CHECK(hipStreamEndCapture(stream, &graph));
    CHECK(hipGraphInstantiate(&ready, graph, nullptr, nullptr, 0));
    return ready;
}

// Every scenario starts from here: the code is loaded, out_a has run once, and the GPU is idle.
void warm_up() {
    CHECK(hipHostMalloc(&runs, page, hipHostMallocPortable | hipHostMallocCoherent));
    std::memset(runs, 0, page);
    CHECK(hipMalloc(&first_buffer, 4 * page));
    CHECK(hipMalloc(&second_buffer, 4 * page));
    CHECK(hipStreamCreate(&stream));
    launch(out_a);
    wait_for_gpu();
}

// ---- The scenarios. Each returns how often its kernels must have run, after the warm-up.

using Runs = std::map<Kernel, int>;

Runs basic() {
    open_range();
    launch(in_a);
    close_range();
    launch(out_b);
    return {{InA, 1}, {OutB, 1}};
}

// Earlier work runs while the first range is open, and in_b runs after the second has closed.
Runs queued() {
    launch_slow();
    launch(out_b);
    open_range();
    launch(in_a);
    wait_for_gpu();
    close_range();

    launch_slow();
    open_range();
    launch(in_b);
    close_range();
    return {{InA, 1}, {InB, 1}, {OutB, 1}, {OutSlow, 2}};
}

// A fill and a copy on each side of the range. HIP does them with kernels of its own.
Runs blit() {
    CHECK(hipMemset(first_buffer, 1, page));
    wait_for_gpu();
    open_range();
    CHECK(hipMemset(first_buffer, 2, page));
    CHECK(hipMemcpy(second_buffer, first_buffer, page, hipMemcpyDeviceToDevice));
    launch(in_a);
    close_range();
    CHECK(hipMemcpy(first_buffer, second_buffer, page, hipMemcpyDeviceToDevice));
    return {{InA, 1}};
}

// One call, which HIP splits into a head, a body and a tail.
Runs odd_memset() {
    open_range();
    CHECK(hipMemset(first_buffer + 1, 2, page + 3));
    close_range();
    return {};
}

Runs host_copy() {
    const char sent[64] = "to the GPU and back";
    char received[sizeof sent] = {};
    open_range();
    CHECK(hipMemcpy(first_buffer, sent, sizeof sent, hipMemcpyHostToDevice));
    launch(in_a);
    CHECK(hipMemcpy(received, first_buffer, sizeof sent, hipMemcpyDeviceToHost));
    close_range();
    if (std::memcmp(sent, received, sizeof sent) != 0) fail("the bytes came back changed");
    return {{InA, 1}};
}

Runs streams() {
    hipStream_t all[4] = {stream};
    for (int index = 1; index < 4; ++index) CHECK(hipStreamCreate(&all[index]));
    for (hipStream_t each : all) launch(out_b, each);
    open_range();
    for (hipStream_t each : all) launch(in_a, each);
    close_range();
    for (hipStream_t each : all) launch(out_b, each);
    return {{InA, 4}, {OutB, 8}};
}

// A host function shares the stream, and is no dispatch.
Runs host_func() {
    open_range();
    launch(in_a, stream);
    CHECK(hipLaunchHostFunc(stream, [](void*) {}, nullptr));
    close_range();
    return {{InA, 1}};
}

// Captured outside the range and launched inside, as the last thing that the process does.
Runs graph_last() {
    hipGraphExec_t three = capture([] {
        launch(in_a, stream);
        launch(in_b, stream);
        launch(in_c, stream);
    });
    open_range();
    CHECK(hipGraphLaunch(three, stream));
    wait_for_gpu();
    close_range();
    return {{InA, 1}, {InB, 1}, {InC, 1}};
}

// The same, with a plain launch after it.
Runs graph() {
    Runs expected = graph_last();
    launch(out_b);
    expected[OutB] = 1;
    return expected;
}

// One graph, launched once outside the range and twice inside.
Runs graph_twice() {
    hipGraphExec_t two = capture([] {
        launch(in_a, stream);
        launch(in_b, stream);
    });
    CHECK(hipGraphLaunch(two, stream));
    open_range();
    CHECK(hipGraphLaunch(two, stream));
    CHECK(hipGraphLaunch(two, stream));
    close_range();
    return {{InA, 3}, {InB, 3}};
}

Runs graph_mem() {
    hipGraphExec_t mixed = capture([] {
        CHECK(hipMemsetAsync(first_buffer, 3, page, stream));
        launch(in_a, stream);
        CHECK(hipMemcpyAsync(second_buffer, first_buffer, page, hipMemcpyDeviceToDevice, stream));
    });
    open_range();
    CHECK(hipGraphLaunch(mixed, stream));
    close_range();
    return {{InA, 1}};
}

// Captured inside the range but launched outside, which is where out_b belongs.
Runs capture_inside() {
    open_range();
    launch(in_a, stream);
    hipGraphExec_t later = capture([] { launch(out_b, stream); });
    close_range();
    CHECK(hipGraphLaunch(later, stream));
    return {{InA, 1}, {OutB, 1}};
}

// The last launch calls go into a graph that is never launched.
Runs capture_last() {
    open_range();
    launch(in_a, stream);
    close_range();
    capture([] {
        launch(never_a, stream);
        launch(never_a, stream);
    });
    return {{InA, 1}};
}

// in_b is launched by a thread that did not open the range.
Runs thread() {
    std::thread([] { launch(out_b); }).join();
    open_range();
    launch(in_a);
    std::thread([] { launch(in_b); }).join();
    close_range();
    return {{InA, 1}, {InB, 1}, {OutB, 1}};
}

// The region is a start and stop range, with a pushed range nested in it.
Runs start_stop() {
    auto range = roctx<uint64_t>("roctxRangeStartA", region);
    launch(in_a);
    open_range("nested");
    launch(in_b);
    close_range();
    roctx<void>("roctxRangeStop", range);
    launch(out_b);
    return {{InA, 1}, {InB, 1}, {OutB, 1}};
}

// out_b runs while the profiler is paused, so only the GPU's count may know of it.
Runs paused() {
    const uint64_t all_threads = 0;
    open_range();
    launch(in_a);
    close_range();
    wait_for_gpu();
    roctx<int>("roctxProfilerPause", all_threads);
    launch(out_b);
    wait_for_gpu();
    roctx<int>("roctxProfilerResume", all_threads);
    launch(out_a);
    return {{InA, 1}, {OutA, 1}, {OutB, 1}};
}

// Two dimensions, with both static and dynamic LDS.
Runs shape() {
    const auto kernel = in_template<int, 128>;
    const dim3 workgroups(3, 2), items(32, 4);
    const size_t dynamic_lds = 256;
    open_range();
    hipLaunchKernelGGL(kernel, workgroups, items, dynamic_lds, nullptr, runs, "");
    CHECK(hipGetLastError());
    close_range();
    return {{InTemplate, 1}};
}

// HIP must refuse a workgroup that is too large, and carry on.
Runs failed_middle() {
    open_range();
    launch(in_a);
    hipLaunchKernelGGL(never_a, 1, 4096, 0, nullptr, runs);
    if (hipGetLastError() == hipSuccess) fail("a workgroup of 4096 work-items was not refused");
    close_range();
    launch(out_b);
    return {{InA, 1}, {OutB, 1}};
}

Runs cooperative() {
    void* arguments[] = {&runs};
    open_range();
    CHECK(hipLaunchCooperativeKernel(reinterpret_cast<void*>(in_a), 1, wave, arguments, 0, nullptr));
    close_range();
    return {{InA, 1}};
}

Runs launch_ex() {
#if HIP_VERSION_MAJOR >= 7
    void* arguments[] = {&runs};
    hipLaunchConfig_t config = {};
    config.gridDim = dim3(1);
    config.blockDim = dim3(wave);
    open_range();
    CHECK(hipLaunchKernelExC(&config, reinterpret_cast<void*>(in_a), arguments));
    close_range();
    return {{InA, 1}};
#else
    fail("hipLaunchKernelExC needs HIP 7");
#endif
}

// One range, with a launch on each GPU.
Runs two_gpus() {
    int gpus = 0;
    CHECK(hipGetDeviceCount(&gpus));
    if (gpus < 2) fail("this scenario needs two GPUs, and HIP sees " + std::to_string(gpus));
    CHECK(hipSetDevice(1));
    launch(out_b);
    open_range();
    launch(in_b);
    wait_for_gpu();
    CHECK(hipSetDevice(0));
    launch(in_a);
    close_range();
    return {{InA, 1}, {InB, 1}, {OutB, 1}};
}

// Six launches of one kernel with another's among them, for launch selection to choose from.
Runs launches() {
    for (int round = 0; round < 2; ++round) {
        launch(in_a);
        launch(out_b);
        launch(in_a);
        launch(in_a);
    }
    return {{InA, 6}, {OutB, 2}};
}

// Half a minute of launches, for a profiler to attach to.
Runs steady() {
    // The profiler that attaches is not our ancestor, which Ubuntu's Yama would otherwise require.
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(30);
    int launched = 0;
    for (; std::chrono::steady_clock::now() < end; ++launched) {
        launch(in_a);
        wait_for_gpu();
        std::this_thread::sleep_for(std::chrono::milliseconds(200));
    }
    return {{InA, launched}};
}

// Enough waves to reach every compute unit, since a thread trace watches only one.
Runs wide() {
    launch(in_a, nullptr, 65536);
    return {{InA, 1}};
}

// The same, but it then keeps its queues until stdin closes, so that queues.py can count them.
Runs wide_held() {
    Runs expected = wide();
    wait_for_gpu();
    std::puts("holding");
    std::fflush(stdout);
    while (std::getchar() != EOF) {}
    return expected;
}

// ---- Running one

int run_and_check(Runs (*scenario)()) {
    warm_up();
    Runs expected = scenario();
    expected[OutA] += 1;
    wait_for_gpu();

    int status = 0;
    for (int index = 0; index < KernelCount; ++index) {
        const char* name = kernel_names[index];
        const int ran = runs[index], wanted = expected[static_cast<Kernel>(index)];
        if (ran != wanted) {
            std::fprintf(stderr, "conformance: %s ran %d time(s), not %d\n", name, ran, wanted);
            status = 1;
        } else if (ran > 0) {
            std::printf("%s ran %d time(s)\n", name, ran);
        }
    }
    return status;
}

// Two fresh processes run `basic` at once. This one never starts HIP.
int two_processes(char* program) {
    char scenario[] = "basic";
    char* const command[] = {program, scenario, nullptr};
    pid_t children[2];
    for (pid_t& child : children) {
        const int error = posix_spawnp(&child, program, nullptr, nullptr, command, environ);
        if (error != 0) fail(std::string("cannot start ") + program + ": " + std::strerror(error));
    }
    int failed = 0;
    for (pid_t child : children) {
        int status = 0;
        failed += waitpid(child, &status, 0) != child || status != 0;
    }
    if (failed > 0) fail(std::to_string(failed) + " of the two processes failed");
    return 0;
}

int main(int argc, char** argv) {
#define SCENARIO(name) {#name, [] { return run_and_check(name); }}
    const std::map<std::string, std::function<int()>> scenarios = {
        SCENARIO(basic),
        SCENARIO(queued),
        SCENARIO(blit),
        SCENARIO(odd_memset),
        SCENARIO(host_copy),
        SCENARIO(streams),
        SCENARIO(host_func),
        SCENARIO(graph_last),
        SCENARIO(graph),
        SCENARIO(graph_twice),
        SCENARIO(graph_mem),
        SCENARIO(capture_inside),
        SCENARIO(capture_last),
        SCENARIO(thread),
        SCENARIO(start_stop),
        SCENARIO(paused),
        SCENARIO(shape),
        SCENARIO(failed_middle),
        SCENARIO(cooperative),
        SCENARIO(launch_ex),
        SCENARIO(two_gpus),
        SCENARIO(launches),
        SCENARIO(steady),
        SCENARIO(wide),
        SCENARIO(wide_held),
        {"two_processes", [argv] { return two_processes(argv[0]); }},
    };

    if (argc != 2) fail("give one scenario's name; --list names them");
    const std::string name = argv[1];
    if (name == "--list") {
        for (const auto& scenario : scenarios) std::puts(scenario.first.c_str());
        return 0;
    }
    const auto found = scenarios.find(name);
    if (found == scenarios.end()) fail("no scenario is called `" + name + "`; --list names them");
    return found->second();
}
