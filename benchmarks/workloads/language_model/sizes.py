"""The sizes of `transformer_lm`. All but the smallest have the shape of a published model."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Size:
    layers: int
    width: int
    heads: int
    key_heads: int
    hidden: int  # the width of a block's feed-forward part
    vocabulary: int
    tied: bool  # whether the output layer has the embedding's weights

    @property
    def multiplied(self) -> int:
        """The weights that a token is multiplied by. Its embedding is only looked up."""
        key_width = self.width // self.heads * self.key_heads
        block = self.width * (2 * self.width + 2 * key_width + 3 * self.hidden)
        return self.layers * block + self.width * self.vocabulary

    @property
    def parameters(self) -> int:
        norms = (2 * self.layers + 1) * self.width
        return self.multiplied + norms + (0 if self.tied else self.width * self.vocabulary)

    def training_flops(self, sequence_length: int) -> int:
        """For one token, as PaLM's paper counts them: attention in full, despite its mask."""
        return 6 * self.multiplied + 12 * self.layers * self.width * sequence_length


SIZES = {
    "tiny": Size(4, 128, 4, 2, 384, 4096, tied=True),
    "135m": Size(30, 576, 9, 3, 1536, 49_152, tied=True),  # SmolLM2-135M
    "360m": Size(32, 960, 15, 5, 2560, 49_152, tied=True),  # SmolLM2-360M
    "1b": Size(22, 2048, 32, 4, 5632, 32_000, tied=False),  # TinyLlama-1.1B
    "3b": Size(28, 3072, 24, 8, 8192, 128_256, tied=True),  # Llama 3.2 3B
    "7b": Size(32, 4096, 32, 32, 11_008, 32_000, tied=False),  # Llama 2 7B
}
