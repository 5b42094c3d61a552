"""How each model server is started, so that all serve the same weights under the same terms.

None may use the network, run a repository's code, or move a part of the model to the CPU.
"""

from __future__ import annotations

import json
import math
import os
import re
import subprocess
import sys
from dataclasses import asdict, dataclass, field
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Mapping

HOST = "127.0.0.1"
SERVED_AS = "served"  # the model's name in requests
OWN_SCRIPT = "server.py"  # an administrator's, in place of the commands here

_TORCH_TYPES = {"fp32": "float32", "fp16": "float16", "bf16": "bfloat16"}
_COUNT_CARDS = "import torch; torch.cuda.init(); print(torch.cuda.device_count())"
_ON_LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo"}  # these servers form a group even of one rank
_LLAMA_BATCH = 2048
_BLOCK_TOKENS = 32
_CPU_BATCH_TOKENS = 512


@dataclass(frozen=True)
class Setup:
    model: str  # a folder of safetensors, or a GGUF file
    scratch: str  # a folder that lasts as long as the trial
    port: int
    device_kind: str
    gpus: int
    precision: str  # fp32, fp16 or bf16
    context_tokens: int  # of one request, with its answer
    slots: int  # requests at once
    limits_slots: bool  # otherwise a server that can take more may do so
    batch_tokens: int | None = None
    threads: int | None = None


@dataclass(frozen=True)
class Command:
    words: list[str]
    environment: Mapping[str, str] = field(default_factory=dict)


class Server:
    package = ""

    def version(self) -> str:
        return metadata.version(self.package)

    def cards(self) -> int:
        """How many GPUs it can use. If none, the reason is in the log."""
        counted = subprocess.run(
            [sys.executable, "-c", _COUNT_CARDS], stdout=subprocess.PIPE, text=True, check=False
        )
        return 0 if counted.returncode else int(counted.stdout.split()[-1])

    def command(self, setup: Setup) -> Command:
        raise NotImplementedError


class LlamaCpp(Server):
    def version(self) -> str:
        found = re.search(r"version: (.+)", _output_of("llama-server", "--version"))
        return found[1] if found else ""

    def cards(self) -> int:
        listed = _output_of("llama-server", "--list-devices")
        print(listed, file=sys.stderr)
        return len(re.findall(r"(?m)^\s*CUDA\d+:", listed))

    def command(self, setup: Setup) -> Command:
        on_gpu = setup.device_kind == "gpu"
        cards = ",".join(f"CUDA{number}" for number in range(setup.gpus))
        options = {
            "--model": setup.model if setup.model.endswith(".gguf") else _converted(setup),
            "--alias": SERVED_AS,
            "--parallel": setup.slots,
            "--ctx-size": setup.slots * setup.context_tokens,
            "--batch-size": setup.batch_tokens and max(setup.batch_tokens, _LLAMA_BATCH),
            "--ubatch-size": setup.batch_tokens,
            "--threads": setup.threads,
            "--device": cards if on_gpu else "none",
            "--n-gpu-layers": "all" if on_gpu else 0,
            "--fit": "off",  # or it leaves on the CPU what does not fit the card
            "--cache-ram": 0,  # or it copies each past prompt to up to 8 GiB of the host's memory
        }
        # Mapped weights count for no memory, and a container's limit would have them read again.
        switches = ["--offline"] if on_gpu else ["--offline", "--no-mmap"]
        return Command(["llama-server", *switches, *_words(setup, options)])


class TransformersServe(Server):
    package = "transformers"

    def command(self, setup: Setup) -> Command:
        options: dict[str, object] = {
            "--device": "cuda:0" if setup.device_kind == "gpu" else "cpu",
            "--dtype": _TORCH_TYPES[setup.precision],
            "--cb-max-batch-tokens": setup.batch_tokens,
        }
        if setup.device_kind == "cpu":  # or its cache takes most of the host's memory
            blocks_each = math.ceil(setup.context_tokens / _BLOCK_TOKENS)
            options["--cb-block-size"] = _BLOCK_TOKENS
            options["--cb-num-blocks"] = 2 * setup.slots * blocks_each  # it keeps a part free
            options["--cb-max-batch-tokens"] = setup.batch_tokens or _CPU_BATCH_TOKENS
        _link_model_that_never_stops(Path(setup.model), Path(setup.scratch, SERVED_AS))
        program = [sys.executable, "-m", "transformers.cli.transformers", "serve", SERVED_AS]
        threads = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(setup.threads))
        return Command(
            [*program, "--continuous-batching", *_words(setup, options)],
            threads if setup.threads else {},
        )


class Vllm(Server):
    package = "vllm"

    def command(self, setup: Setup) -> Command:
        options = {
            **_of_a_gpu_server(setup),
            "--max-model-len": setup.context_tokens,
            "--max-num-seqs": setup.slots if setup.limits_slots else None,
            "--max-num-batched-tokens": setup.batch_tokens,
            "--generation-config": "vllm",  # not the model's, which the other servers ignore
        }
        program = [sys.executable, "-m", "vllm.entrypoints.cli.main", "serve", setup.model]
        return Command(
            [*program, "--disable-uvicorn-access-log", *_words(setup, options)],
            {**_ON_LOOPBACK, "VLLM_NO_USAGE_STATS": "1", "VLLM_HOST_IP": HOST},
        )


class Sglang(Server):
    package = "sglang"

    def command(self, setup: Setup) -> Command:
        options = {
            "--model-path": setup.model,
            **_of_a_gpu_server(setup),
            "--device": "cuda",
            "--context-length": setup.context_tokens,
            "--max-running-requests": setup.slots if setup.limits_slots else None,
            "--chunked-prefill-size": setup.batch_tokens,
            "--sampling-defaults": "openai",
            "--log-level-http": "warning",
        }
        cards = _cards_by_number() if setup.gpus > 1 else {}
        return Command(
            [sys.executable, "-m", "sglang.launch_server", *_words(setup, options)],
            {**_ON_LOOPBACK, **cards, "SGLANG_HOST_IP": HOST},
        )


SERVERS: dict[str, Server] = {
    "llama.cpp": LlamaCpp(),
    "transformers": TransformersServe(),
    "vllm": Vllm(),
    "sglang": Sglang(),
}


def own_command(setup: Setup) -> Command:
    script = Path(OWN_SCRIPT).resolve()
    return Command(
        [sys.executable, "-u", str(script), json.dumps({**asdict(setup), "name": SERVED_AS})]
    )


def _words(setup: Setup, options: Mapping[str, object]) -> list[str]:
    given = {"--host": HOST, "--port": setup.port, **options}
    return [str(word) for pair in given.items() if pair[1] is not None for word in pair]


def _of_a_gpu_server(setup: Setup) -> dict[str, object]:
    return {
        "--served-model-name": SERVED_AS,
        "--load-format": "safetensors",
        "--dtype": _TORCH_TYPES[setup.precision],
        "--tensor-parallel-size": setup.gpus,
    }


def _output_of(*command: str) -> str:
    ended = subprocess.run(command, capture_output=True, text=True, check=False)
    return ended.stderr + ended.stdout


def _converted(setup: Setup) -> Path:
    if TYPE_CHECKING:
        from benchmarks.workloads.scripts import gguf_conversion
    else:
        import gguf_conversion  # here, because only this needs NumPy

    target = Path(setup.scratch, "model.gguf")
    print(f"Converting the model to GGUF, in {setup.precision}")
    try:
        gguf_conversion.convert(Path(setup.model), target, setup.precision)
    except gguf_conversion.CannotConvert as error:
        sys.exit(f"ModelError: llama.cpp needs a GGUF file of this model, because {error}.")
    return target


def _link_model_that_never_stops(model: Path, view: Path) -> None:
    """This server refuses `ignore_eos`, and would write shorter answers than the others."""
    view.mkdir()
    own_settings = view / "generation_config.json"
    for file in model.iterdir():
        if file.name != own_settings.name:
            (view / file.name).symlink_to(file)
    ends: set[int] = set()
    for path in filter(Path.exists, (model / "config.json", model / own_settings.name)):
        named = json.loads(path.read_bytes()).get("eos_token_id")
        ends.update([named] if isinstance(named, int) else named or ())
    own_settings.write_text(json.dumps({"eos_token_id": None, "suppress_tokens": sorted(ends)}))


def _cards_by_number() -> dict[str, str]:
    """With several cards SGLang reads this variable as NVML's numbers, and fails on a UUID."""
    import pynvml

    pynvml.nvmlInit()
    handles = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
    uuids = list(map(pynvml.nvmlDeviceGetUUID, handles))
    pynvml.nvmlShutdown()
    numbers = ",".join(
        str(uuids.index(one)) for one in os.environ["CUDA_VISIBLE_DEVICES"].split(",")
    )
    return {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CUDA_VISIBLE_DEVICES": numbers}
