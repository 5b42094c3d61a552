"""Large matrix products in PyTorch, and the checks that they are right."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import torch


class Format(NamedTuple):
    factors: str  # the names of PyTorch's types
    product: str
    # Of an element's size plus that of a typical one. It is several times the rounding error.
    tolerance: float


FORMATS = {
    "fp64": Format("float64", "float64", 1e-11),
    "fp32": Format("float32", "float32", 1e-4),  # which a product in TF32 does not meet
    "tf32": Format("float32", "float32", 0.01),
    "fp16": Format("float16", "float16", 0.01),
    "bf16": Format("bfloat16", "bfloat16", 0.02),
    "fp8": Format("float8_e4m3fn", "bfloat16", 0.1),  # its fast sums keep about 14 bits
}
_CPU_SIZE = 2048
_COLUMNS = 8192
# Deep products make the comparison of a result cheap beside its computation.
_ROW_BYTES, _MOST_DEPTH = 32_768, 16_384
# With these columns, tiles of 128 by 256 then come out even over the multiprocessors.
_ROWS_A_MULTIPROCESSOR, _TILE_ROWS = 64, 128
_SAMPLE_STRIDE = 31  # under a tile's side, and odd, so that it meets each tile in other places
_SHARE_OF_FREE_MEMORY = 0.8
_WITHOUT_TENSOR_CORES = re.compile(r"GTX 16\d\d|\bMX ?\d{3}|\bT\d{3,4}\b")


def fastest_precision(device: Any) -> str:
    """Of those that training commonly uses."""
    if device.type == "cpu":
        return "fp32"
    card = torch.cuda.get_device_properties(device)
    if card.major >= 8:
        return "bf16"
    return "fp16" if card.major == 7 and not _WITHOUT_TENSOR_CORES.search(card.name) else "fp32"


def configure(precision: str) -> dict[str, object]:
    """Sets what PyTorch would otherwise choose, and returns what is then in force."""
    matmul = torch.backends.cuda.matmul
    matmul.allow_tf32 = precision == "tf32"
    matmul.allow_fp16_reduced_precision_reduction = False
    if hasattr(torch, "compile"):  # PyTorch 2
        matmul.allow_bf16_reduced_precision_reduction = False
    return {"precision": precision, "tf32": matmul.allow_tf32}


def shape_for(device: Any, precision: str, size: str) -> tuple[int, int, int]:
    """The product's rows and columns, and the depth that it sums over."""
    if size != "auto" or device.type == "cpu":
        side = _CPU_SIZE if size == "auto" else int(size)
        return side, side, side
    multiprocessors = torch.cuda.get_device_properties(device).multi_processor_count
    rows = -(-multiprocessors * _ROWS_A_MULTIPROCESSOR // _TILE_ROWS) * _TILE_ROWS
    element = torch.empty(0, dtype=getattr(torch, FORMATS[precision].factors))
    return rows, _COLUMNS, min(_ROW_BYTES // element.element_size(), _MOST_DEPTH)


class Product:
    """Two factors of random numbers, and `known`, their product as it first came out."""

    def __init__(self, device: Any, precision: str, shape: tuple[int, int, int]) -> None:
        rows, columns, depth = shape
        self._format, self._is_scaled = FORMATS[precision], precision == "fp8"
        factors, product = (getattr(torch, name) for name in self._format[:2])
        # Both have their depth contiguous: tensor cores read that fastest, and fp8 only that.
        self._left = torch.randn(rows, depth, device=device).to(factors)
        self._right = torch.randn(columns, depth, device=device).to(factors).t()
        self._scale = torch.ones((), device=device)
        self.known = torch.empty(rows, columns, dtype=product, device=device)
        self.compute(self.known)

    def compute(self, result: Any) -> None:
        if self._is_scaled:
            torch._scaled_mm(
                self._left,
                self._right,
                scale_a=self._scale,
                scale_b=self._scale,
                out_dtype=result.dtype,
                use_fast_accum=True,
                out=result,
            )
        else:
            torch.mm(self._left, self._right, out=result)

    def differs(self, result: Any) -> Any:
        """Whether any bit differs from `known`. The answer stays on the device, so nothing waits.

        cuBLAS promises the same bits each time on one card and one stream.
        """
        return (result.view(torch.int64) != self.known.view(torch.int64)).any()

    def agrees_with_the_host(self) -> bool:
        """Works out a grid of the elements of `known` again, on the CPU in double precision."""
        every = slice(None, None, _SAMPLE_STRIDE)
        left, right = self._left.cpu()[every].double(), self._right.t().cpu()[every].double()
        expected = left @ right.t()
        allowed = self._format.tolerance * (expected.abs() + expected.std())
        error = (self.known[every, every].cpu().double() - expected).abs()
        return bool((error <= allowed).all() and self.known.isfinite().all())


class Load:
    """Computes two products by turns, so that no factor is still in a cache when it is needed."""

    def __init__(self, device: Any, precision: str, size: str, fills_memory: bool = False) -> None:
        torch.manual_seed(0)
        rows, columns, depth = shape = shape_for(device, precision, size)
        print(f"{rows:,} × {depth:,} by {depth:,} × {columns:,}, in {precision}")
        self.teraflop = 2 * rows * columns * depth / 1e12
        self.count = 0
        self._products = [Product(device, precision, shape) for _ in range(2)]
        known = self._products[0].known
        fitting = _results_that_fit(known) if fills_memory else 1
        # With an odd number, a place's last result is the other product's, and cannot pass.
        self._results = [torch.zeros_like(known) for _ in range(max(fitting - 1, 0) | 1)]
        unconfirmed = sum(not product.agrees_with_the_host() for product in self._products)
        self._wrong = torch.tensor(unconfirmed, device=device)

    def multiply(self) -> None:
        self.count += 1
        product, result = self._latest()
        product.compute(result)

    def check_latest(self) -> None:
        product, result = self._latest()
        self._wrong += product.differs(result)

    def multiply_and_check(self) -> None:
        self.multiply()
        self.check_latest()

    def wrong_results(self) -> int:
        """Waits for the device."""
        return int(self._wrong)

    def _latest(self) -> tuple[Product, Any]:
        return self._products[self.count % 2], self._results[self.count % len(self._results)]


def _results_that_fit(result: Any) -> int:
    if result.device.type == "cpu":
        return 1
    torch.cuda.empty_cache()
    free_bytes, _ = torch.cuda.mem_get_info(result.device)
    return int(_SHARE_OF_FREE_MEMORY * free_bytes / (result.numel() * result.element_size()))
