"""The reason that a failure gets from what was printed."""

import pytest

from benchmarks.workloads.failures import classify

WORDINGS = {
    "no_gpu_runtime": [
        'Docker: could not select device driver "" with capabilities: [[gpu]]',
        "Docker: failed to discover GPU vendor from CDI: no known GPU vendor found",
        "Docker: CDI device injection failed: unresolvable CDI devices nvidia.com/gpu=GPU-1",
    ],
    "device_lost": [
        "CUDA error: uncorrectable ECC error encountered",
        "torch.AcceleratorError: CUDA error: uncorrectable NVLink error detected during the run",
        "XlaRuntimeError: INTERNAL: stream did not finish: CUDA_ERROR_ECC_UNCORRECTABLE",
        "Unable to determine the device handle for GPU0000:3B:00.0: Unknown Error",
        "pynvml.NVMLError_GpuIsLost: GPU is lost",
    ],
    "no_fabric_manager": [
        "UserWarning: CUDA initialization: Error 802: system not yet initialized",
        "E0000 00:00:1.0 9 platform.cc:5] failed call to cuInit: CUDA_ERROR_SYSTEM_NOT_READY",
    ],
    "driver_mismatch": [
        "The NVIDIA driver on your system is too old (found version 11040)",
        "nvml error: driver/library version mismatch",
        "Error 803: system has unsupported display driver / cuda driver combination",
        "RuntimeError: Error 804: forward compatibility was attempted on non supported HW",
        "E diagnostics.cc:9] kernel version 550.54.0 does not match DSO version 570.86.0",
        "RuntimeError: CUDA error: the provided PTX was compiled with an unsupported toolchain.",
    ],
    "cuda_init": [
        "F0101 1 common.cpp:1] Check failed: (38 vs. 0)  no CUDA-capable device is detected",
        "RuntimeError: CUDA error: CUDA-capable device(s) is/are busy or unavailable",
        "RuntimeError: CUDA error: all CUDA-capable devices are busy or unavailable",
        "E driver.cc:1] failed call to cuInit: CUDA_ERROR_UNKNOWN: unknown error",
        "Failed to initialize NVML: Unknown Error",
    ],
    "unsupported_gpu": [
        "no kernel image is available for execution on the device",
        "W wrappers.cc:4] 'cuModuleLoadData(&module, data)' failed with 'CUDA_ERROR_INVALID_PTX'",
    ],
    "out_of_host_memory": [
        "what():  std::bad_alloc",
        "MemoryError",
        "RuntimeError: DefaultCPUAllocator: can't allocate memory",
        "ResourceExhaustedError: OOM when allocating tensor on /device:CPU:0 by allocator cpu",
        "ResourceExhaustedError: OOM when allocating tensor on /device:CPU:0 by allocator mklcpu",
        "numpy._core._exceptions._ArrayMemoryError: Unable to allocate 91.2 GiB for an array",
        "RuntimeError: DataLoader worker (pid 9) is killed by signal: Bus error.",
        "RuntimeError: DataLoader worker (pid 9) is killed by signal: Killed.",
        "RuntimeError: unable to write to file </torch_9_1_0>: No space left on device (28)",
        "OSError: [Errno 12] Cannot allocate memory",
    ],
    "out_of_memory": [
        "Check failed: error == cudaSuccess (2 vs. 0)  out of memory",
        "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate",
        'RuntimeError: NVML_SUCCESS == r INTERNAL ASSERT FAILED at "CUDACachingAllocator.cpp":9',
        "cupy.cuda.memory.OutOfMemoryError: Out of memory allocating 8,000 bytes",
        "RuntimeError: cuda runtime error (2) : out of memory at THCStorage.cu:58",
        "ResourceExhaustedError: OOM when allocating tensor by allocator GPU_0_bfc",
        "XlaRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying to allocate 64 bytes.",
        "RuntimeError: Resource exhausted: Out of memory while trying to allocate 64 bytes.",
    ],
    "batch_too_large": [
        "Check failed: shape[i] <= 0x7fffffff blob size exceeds INT_MAX",
        "F launch_config.h:1] Check failed: work_element_count > 0 (-2147483648 vs. 0)",
    ],
    "cudnn_init": [
        "Could not create cudnn handle: CUDNN_STATUS_INTERNAL_ERROR",
        "F0101 1 cudnn_relu_layer.cpp:9] Check failed: (4 vs. 0)  CUDNN_STATUS_INTERNAL_ERROR",
        "E dnn.cc:1] Loaded runtime CuDNN library: 8.1.1 but source was compiled with: 8.6.0.",
        "UnknownError: No algorithm. This is probably because cuDNN failed to initialize",
        "FAILED_PRECONDITION: DNN library initialization failed.",
        "(0) UNIMPLEMENTED:  DNN library is not found.",
        "RuntimeError: cuDNN version incompatibility: PyTorch was compiled against (9, 1, 0)",
        "RuntimeError: cuDNN error: CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH",
        "Could not load library libcudnn_cnn_infer.so.8. Error: undefined symbol",
    ],
    "platform_error": ["OSError: [Errno 28] No space left on device"],
}


@pytest.mark.parametrize(
    ("reason", "line"), [(reason, line) for reason, lines in WORDINGS.items() for line in lines]
)
def test_failure_is_known_by_its_signature(reason, line):
    assert classify(["before", line, "after"], "gpu") == (reason, line)


def test_on_a_cpu_memory_is_the_hosts_and_cuda_does_not_matter():
    no_cuda = "E driver.cc:1] failed call to cuInit: CUDA_ERROR_NO_DEVICE"
    full = "ResourceExhaustedError: OOM when allocating tensor"
    assert classify([no_cuda, full], "cpu") == ("out_of_host_memory", full)
    assert classify([no_cuda, "ValueError: bad shape"], "cpu") == (None, "ValueError: bad shape")


@pytest.mark.parametrize(
    "lines",
    [
        ["RuntimeError: CUDA error: an illegal memory access was encountered"],
        ["RuntimeError: CUDA error: unspecified launch failure"],
        ["CUDA error: Invalid access of peer GPU memory over nvlink or a hardware error"],
        ["RuntimeError: cuDNN error: CUDNN_STATUS_BAD_PARAM"],
        ["OutOfResources: out of resource: shared memory, Required: 262144"],
        [
            "loss.cu:9: block: [0,0,0], thread: [3,0,0] Assertion `t < n_classes` failed.",
            "RuntimeError: cuDNN error: CUDNN_STATUS_INTERNAL_ERROR",
        ],
        [
            'File "workload.py", line 3, in <module>',
            'check(log, "GPU has fallen off the bus")',
            "ValueError: no such log",
        ],
        ["Retrying after CUDA out of memory", "NameError: name 'retry' is not defined"],
        [
            'name: "GPU has fallen off the bus"',
            "I0101 00:00:00.000000 1 net.cpp:9] Creating layer GPU has fallen off the bus",
            "F0101 00:00:00.000000 1 blob.cpp:9] Check failed: axis < 4",
        ],
    ],
)
def test_workloads_own_bug_is_not_blamed_on_the_card_or_the_host(lines):
    assert classify(lines, "gpu")[0] in (None, "workload_error")


def test_error_straight_after_a_frame_without_code_still_counts():
    lines = ['File "<string>", line 1, in <module>', "RuntimeError: CUDA out of memory."]
    assert classify(lines, "gpu")[0] == "out_of_memory"
