"""The words in which frameworks, CUDA and Docker report each kind of failure.

Each is a regular expression, matched in either letter case. Causes come before their symptoms
(cuDNN also fails to start on a full card), and of one cause's signatures the most telling comes
first.
"""

from benchmarks.reasons import Reason

SIGNATURES: list[tuple[Reason, list[str]]] = [
    (Reason.WRONG_RESULT, [r"^WrongResult( at rank \d+)?: "]),  # from `timing.wrong_result`
    (
        Reason.NO_GPU_RUNTIME,
        [
            "could not select device driver",
            "no known GPU vendor found",
            "unresolvable CDI devices",
            "nvidia-container-cli: initialization error: load library failed",
        ],
    ),
    (Reason.CPU_FALLBACK, ["Cannot use GPU in CPU-only Caffe"]),
    # Only what no program can cause: this reason takes a card out of service.
    (
        Reason.DEVICE_LOST,
        [
            "GPU has fallen off the bus",
            "uncorrectable (ECC error encountered|NVLink error detected)",
            "CUDA_ERROR_(ECC|NVLINK)_UNCORRECTABLE",
            "cudaError(ECC|Nvlink)Uncorrectable",
            r"\bGPU (is lost|requires reset)\b",
            "Unable to determine the device handle for GPU",
        ],
    ),
    (Reason.NO_FABRIC_MANAGER, ["system not yet initialized", "CUDA_ERROR_SYSTEM_NOT_READY"]),
    (
        Reason.DRIVER_MISMATCH,
        [
            "driver/library version mismatch",
            "driver version is insufficient",
            "NVIDIA driver on your system is too old",
            "unsupported display driver / cuda driver combination",
            "forward compatibility was attempted on non supported HW",
            "CUDA_ERROR_(SYSTEM_DRIVER_MISMATCH|COMPAT_NOT_SUPPORTED_ON_DEVICE)",
            r"kernel version \S+ does not match DSO version",
            "PTX was compiled with an unsupported toolchain",
            "CUDA_ERROR_UNSUPPORTED_PTX_VERSION",
            "unsatisfied condition: cuda>=",
        ],
    ),
    (
        Reason.CUDA_INIT,
        [
            "no CUDA-capable device is detected",
            r"CUDA-capable device\S* (is/are|are|is) busy or unavailable",
            "CUDA unknown error - this may be due to an incorrectly set up environment",
            "CUDA driver initialization failed",
            "cuInit.*CUDA_ERROR_(UNKNOWN|NO_DEVICE|NOT_INITIALIZED)",
            "CUDA_ERROR_DEVICE_UNAVAILABLE",
            "Failed to initialize NVML: Unknown Error",
            r"Error: libcuda\.so\.1: cannot open",
        ],
    ),
    # A kernel's own bug. Whatever fails after it, in cuDNN or in cuBLAS, is a symptom.
    (
        Reason.WORKLOAD_ERROR,
        [
            "device-side assert triggered",
            "an illegal (memory access|instruction) was encountered",
            "CUDA error: misaligned address",
            r"CUDA_ERROR_(ILLEGAL_ADDRESS|ILLEGAL_INSTRUCTION|MISALIGNED_ADDRESS|ASSERT)\b",
            r"thread: \[[\d,]+\] Assertion .* failed",
        ],
    ),
    (
        Reason.UNSUPPORTED_GPU,
        [
            "no kernel image is available",
            "invalid device function",
            "CUDA_ERROR_(NO_BINARY_FOR_GPU|INVALID_PTX)",
            "a PTX JIT compilation failed",
            "(CUDNN|CUBLAS)_STATUS_(NOT_SUPPORTED_)?ARCH_MISMATCH",
            "Ignoring visible gpu device .* minimum required Cuda capability",
        ],
    ),
    (
        Reason.OUT_OF_HOST_MEMORY,
        [
            "OOM when allocating .* by allocator (mkl)?cpu",
            "OOM when allocating .* by allocator (gpu|cuda)_host",
            "std::bad_alloc",
            "ggml_backend_cpu_buffer_type_alloc_buffer: failed to allocate",
            r"^(\[rank\d+\]: )?[\w.]*(?<!OutOf)MemoryError\b",
            r"Unable to allocate \S+ \w+ for an array with shape",
            r"host allocation of size \d+ failed",
            "DefaultCPUAllocator: (can't allocate|not enough) memory",
            r"\[Errno 12\] Cannot allocate memory",
            "(insufficient|out of|unable to allocate) shared memory( ?\\(shm\\)|\\. Please)",
            r"DataLoader worker .* is killed by signal: (Bus error|Killed)",
            "unable to write to file </torch_",
            "Error while creating shared memory segment /dev/shm/nccl",
        ],
    ),
    (
        Reason.OUT_OF_MEMORY,
        [
            r"cudaSuccess \(2 vs\. 0\)",
            "OOM when allocating",
            "ResourceExhaustedError",
            "RESOURCE.EXHAUSTED: +(Out of memory|Failed to allocate)",
            "CUDA (driver )?(error: )?out of memory",
            r"Cuda failure (2 )?'out of memory'",  # NCCL's
            r"cuda runtime error \(2\)",
            r"\bOutOfMemoryError\b",
            r"Error: cudaErrorMemoryAllocation",
            "(CUBLAS|CUDNN|CUSPARSE|CUSOLVER)_STATUS_ALLOC_FAILED",
            "CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
            r"Failed to allocate \d+ bytes on device",
            # What PyTorch and TensorFlow say when a workspace or a copy finds no room.
            "Unable to find a valid cuDNN algorithm",
            "FIND was unable to find an engine",
            "Dst tensor is not initialized",
            # PyTorch fails to write its report of a full card where NVML lists no processes.
            "NVML_SUCCESS == r INTERNAL ASSERT FAILED .*CUDACachingAllocator",
            "Error: .*CUDA_ERROR_OUT_OF_MEMORY",
            "cudaMalloc failed: out of memory",  # llama.cpp's
            # vLLM's and SGLang's, where the weights leave no room for the cache.
            "No available memory for the cache blocks",
            "is less than desired GPU memory utilization",
            "larger than the available KV cache memory",
            "Error: .*(increase|Raise) --mem-fraction-static",
        ],
    ),
    (
        Reason.BATCH_TOO_LARGE,
        [
            "blob size exceeds INT_MAX",
            "must fit into 32-bit index math",
            "Expected canUse32BitIndexMath",
            r"work_element_count >=? 0 \(-\d+ vs",
            r"\(-\d+ vs\. 0\) EmbedLayer input_dim",
            r"Error parsing .* Integer out of range",
        ],
    ),
    (
        Reason.CUDNN_INIT,
        [
            "Loaded runtime CuDNN library: .* but source was compiled with",
            "cuDNN version incompatibility",
            "CUDNN_STATUS_(SUBLIBRARY_)?(VERSION_MISMATCH|LOADING_FAILED)",
            r"(Could not load library|Unable to load any of) \{?libcudnn",
            r"Error: \S*libcudnn\S*: (cannot open|undefined symbol)",
            "error while loading shared libraries: libcudnn",
            "(could not|cannot) create cudnn handle",
            "CUDNN_STATUS_(NOT_INITIALIZED|INTERNAL_ERROR)",
            "cuDNN failed to initialize",
            "DNN library (initialization failed|is not found)",
            "Fail to find the dnn implementation",
        ],
    ),
    (Reason.PLATFORM_ERROR, ["No space left on device"]),
    (Reason.SERVER_FAILED, ["^ServerError: "]),  # from `server_process.fail`
]
