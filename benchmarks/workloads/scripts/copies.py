"""Large copies in PyTorch: within a card, to and from the host, and from one card to another."""

from __future__ import annotations

import ctypes
import itertools
import os
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Iterator, NamedTuple

import torch

if TYPE_CHECKING:
    from benchmarks.workloads.scripts import pytorch_ranks, queued_calls, timing
else:
    import pytorch_ranks
    import queued_calls
    import timing

_MIB, _ELEMENT_BYTES = 2**20, 8
_HOST_BYTES = 256 * _MIB
_MOST_CARD_BYTES = 2048 * _MIB
_SHARE_OF_A_CARD = 8  # a buffer takes at most an eighth of its memory
_SCRAMBLE = 0x5851_F42D_4C95_7F2D  # odd, so no two elements are alike, and all 64 bits vary
_CHECKED_AT_ONCE = 2**22


class Copy(NamedTuple):
    metric: str
    source: Any
    target: Any
    gpu: int
    peer: int | None = None


class Buffers:
    """Each card's two buffers, and one on the host that the card can reach without staging."""

    def __init__(self, job: timing.Job, size_mib: str) -> None:
        on_gpu = job["device_kind"] == "gpu"
        devices = [torch.device(f"cuda:{gpu}" if on_gpu else "cpu") for gpu in range(job["gpus"])]
        card_bytes = _card_bytes(devices[0]) if size_mib == "auto" else int(size_mib) * _MIB
        host_bytes = min(card_bytes, _HOST_BYTES)
        print(f"Copies of {card_bytes // _MIB:,} MiB, and {host_bytes // _MIB:,} with the host")
        self._sources, self._targets, self._hosts = [], [], []
        for device in devices if on_gpu else devices[:1]:  # the CPU's ranks are all one device
            self._sources.append(_empty(card_bytes, device=device))
            self._targets.append(_empty(card_bytes, device=device))
            with _on_the_cores_of(device):
                self._hosts.append(_empty(host_bytes, pin_memory=on_gpu).zero_())
        self._gpus = len(devices)

    def copies(self) -> Iterator[Copy]:
        sources, targets, hosts = (
            list(itertools.islice(itertools.cycle(buffers), self._gpus))
            for buffers in (self._sources, self._targets, self._hosts)
        )
        for gpu, host in enumerate(hosts):
            yield Copy("device_bandwidth", sources[gpu], targets[gpu], gpu)
            yield Copy("upload_bandwidth", host, targets[gpu][: len(host)], gpu)
            yield Copy("download_bandwidth", sources[gpu][: len(host)], host, gpu)
        for gpu, peer in itertools.permutations(range(self._gpus), 2):
            yield Copy("peer_bandwidth", sources[gpu], targets[peer], gpu, peer)


def bandwidth(copy: Copy, seconds: float, seed: int) -> float:
    """In GB/s. Ends the trial unless the target then holds the pattern of this `seed`."""
    for piece, pattern in _pieces(copy.source, seed):
        piece.copy_(pattern)
    copy_s = queued_calls.seconds_a_call(
        lambda: copy.target.copy_(copy.source, non_blocking=True),
        lambda: pytorch_ranks.wait_for(copy.source.device, copy.target.device),
        seconds,
    )
    if not all(torch.equal(*pair) for pair in _pieces(copy.target, seed)):
        if copy.peer is not None:  # either card, or the link between them
            timing.wrong_result(f"A copy from GPU {copy.gpu} to GPU {copy.peer} arrived changed.")
        timing.wrong_result(f"The copy for {copy.metric} arrived changed.", copy.gpu)
    passes = 2 if copy.metric == "device_bandwidth" else 1  # one memory both reads and writes
    return passes * len(copy.source) * _ELEMENT_BYTES / copy_s / 1e9


def has_peer_access(copy: Copy) -> bool:
    """PyTorch switches it on at the first copy. Without it, the driver copies through the host."""
    on_gpu = copy.source.device.type == "cuda"
    return not on_gpu or bool(torch.cuda.can_device_access_peer(copy.gpu, copy.peer))


def _pieces(buffer: Any, seed: int) -> Iterator[tuple[Any, Any]]:
    """Each piece of the buffer with what it should hold, worked out where the buffer is."""
    for start in range(0, len(buffer), _CHECKED_AT_ONCE):
        piece = buffer[start : start + _CHECKED_AT_ONCE]
        places = torch.arange(start + seed, start + seed + len(piece), device=buffer.device)
        yield piece, places.mul_(_SCRAMBLE)


def _empty(size_bytes: int, **placement: object) -> Any:
    return torch.empty(size_bytes // _ELEMENT_BYTES, dtype=torch.int64, **placement)


def _card_bytes(device: Any) -> int:
    if device.type == "cpu":
        return _HOST_BYTES
    share = torch.cuda.get_device_properties(device).total_memory // _SHARE_OF_A_CARD
    return int(min(share // _MIB * _MIB, _MOST_CARD_BYTES))


@contextmanager
def _on_the_cores_of(device: Any) -> Iterator[None]:
    """Memory that is allocated meanwhile lies on the card's own NUMA node.

    From another node, copies would cross the link between the sockets, and twins would differ.
    """
    allowed = os.sched_getaffinity(0)
    if device.type == "cuda":
        with suppress(OSError):  # a virtual machine or a container may hide the PCI bus
            os.sched_setaffinity(0, (allowed & _cores_near(device.index)) or allowed)
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def _cores_near(gpu: int) -> set[int]:
    cuda, card = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
    address = ctypes.create_string_buffer(32)
    cuda.cuDeviceGet(ctypes.byref(card), gpu)
    cuda.cuDeviceGetPCIBusId(address, len(address), card)
    listed = Path("/sys/bus/pci/devices", address.value.decode().lower(), "local_cpus").read_text()
    mask = int(listed.replace(",", ""), 16)
    return {core for core in range(mask.bit_length()) if mask >> core & 1}
