import pytest

from benchmarks.assets.errors import AssetError
from benchmarks.assets.prompt_files import prompts_in

PROMPTS = ["Où est le café près d’ici ?", "Tell me a story."]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.TXT", "{0} \r\n\r\n{1}"),
        ("a.jsonl", '{{"id": 1, "Prompt": "{0}"}}\r\n\r\n"{1}"\r\n'),
        ("a.json", '[\n"{0}",\n{{"text": "{1}"}}\n]'),
        ("a.json", '{{"question": "{0}"}}\n{{"question": "{1}"}}'),
    ],
)
def test_prompts_are_the_same_however_they_were_saved(name, text, encoding):
    assert prompts_in(name, text.format(*PROMPTS).encode(encoding)) == PROMPTS


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b'"one"\n{"prompt": "two"', "Line 2 is not JSON"),
        (b'"one"\n\n{"answer": "two"}', "Line 3 has no prompt"),
        (b'["one", 2]', "Entry 2 has no prompt"),
        (b"\n", "has no prompts"),
    ],
)
def test_entry_that_is_no_prompt_is_named(content, words):
    with pytest.raises(AssetError, match=words):
        prompts_in("a.jsonl", content)
