"""Seeded prompts of a chosen length, no two of which begin alike."""

from __future__ import annotations

import random
from itertools import cycle
from typing import TYPE_CHECKING, Iterator

if TYPE_CHECKING or __package__:
    from benchmarks.workloads.scripts import load_terms
else:
    import load_terms

# Each is common enough to be one token in most vocabularies. Their equal length keeps a prompt's
# size the same in those that spell words out.
_WORDS = """
able also area away baby back ball band bank base bear best bill bird blue boat body book born both
call card care case cell city club cold come cook cool cost dark data date deal deep door down draw
drop each east easy edge even ever face fact fall farm fast feel file fill film find fine fire fish
five food foot form four free full game gift girl give goal gold good grow hair half hand hard head
hear heat help high hill hold home hope hour huge idea iron item join jump keep kind king know lake
land last late lead left life line link list live long look loss love main make many mark meet mile
milk mind moon move much name near need news next nice note once only open page pain park part pass
past path pick plan play poor pull push race rain rate read real rest rich ride ring rise risk road
rock role room rule safe salt same sand save seat seed sell send ship shop show side sign site size
skin slow snow soft soil song soon star stay step take talk team tell term test time town tree true
turn type unit view vote wait walk wall warm wave week west wide wild wind wish wood word work year
""".split()  # noqa: SIM905
TAG_WORDS = 4


class Prompts:
    """Every prompt begins with a tag, its serial number in words, after any shared prefix.

    A server's cache matches from the first token on, so it can answer nothing past the tag.
    """

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._random = random.Random(f"prompts {seed}")
        self._serial = self._random.randrange(len(_WORDS) ** TAG_WORDS)
        self.tokens_per_word = 1.0
        self.template_tokens = 0.0  # that the server puts around a prompt

    def of_words(self, count: int) -> str:
        """At least a tag."""
        self._serial += 1
        places = (len(_WORDS) ** place for place in range(TAG_WORDS))
        tag = [_WORDS[self._serial // place % len(_WORDS)] for place in places]
        return " ".join(tag + self._random.choices(_WORDS, k=count - TAG_WORDS))

    def of_load(self, load: load_terms.Load) -> Iterator[str]:
        """Endless. Given prompts come in the same shuffled order for every load."""
        prefix_words = self._words_in(load.shared_prefix_tokens)
        shared = random.Random(f"prefix {self._seed}").choices(_WORDS, k=prefix_words)
        prefix = "".join(f"{word} " for word in shared)
        shuffled = random.Random(f"order {self._seed}").sample(load.prompts, len(load.prompts))
        for given in cycle(shuffled):
            yield f"{prefix}{self.of_words(TAG_WORDS)}\n\n{given}"
        while True:
            yield prefix + self.of_words(self.words_for(load) - prefix_words)

    def words_for(self, load: load_terms.Load) -> int:
        """How many words each random prompt of that load has."""
        least = self._words_in(load.shared_prefix_tokens) + TAG_WORDS
        return max(self._words_in(load.prompt_tokens - self.template_tokens), least)

    def calibrate(self, tag_tokens: int, words: int, tokens: float) -> None:
        """From the server's counts of a tag alone, and of a prompt of that many words."""
        if words > TAG_WORDS and tokens > tag_tokens:
            self.tokens_per_word = (tokens - tag_tokens) / (words - TAG_WORDS)
            self.template_tokens = tag_tokens - TAG_WORDS * self.tokens_per_word

    def _words_in(self, tokens: float) -> int:
        return round(tokens / self.tokens_per_word)
