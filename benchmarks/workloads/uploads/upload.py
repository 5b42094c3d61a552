"""An uploaded Caffe model, checked and made ready for timing.

Caffe is given what was parsed and written out again, never the user's own text.
"""

import difflib
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import lru_cache

from benchmarks.wording import first_few
from benchmarks.workloads.caffe.prototxt import BadModel, Field, Message, Text, parse
from benchmarks.workloads.caffe.synthetic_input import SYNTHETIC, Blob, input_layers, layer
from benchmarks.workloads.networks.caffe_model import HIDDEN_WEIGHTS, WEIGHTED, learns
from benchmarks.workloads.uploads import layer_rules as rules
from benchmarks.workloads.uploads.data_layers import inputs_of

_PROBLEMS_SHOWN = 10
_MOST_PROBLEMS = 1000
_SUM_OF_SQUARES = "reduction_param { operation: SUMSQ }"
_ARITHMETIC = ("forward_type", "backward_type", "forward_math", "backward_math")
_NETWORK_FIELDS = ("name", "layer", "layers", "input", "input_dim", "input_shape", "force_backward")
_TOP_LEVEL = (*_NETWORK_FIELDS, "state", "debug_info", *(f"default_{n}" for n in _ARITHMETIC))
_MOST_FORK_OPTIONS = 50
# Which of a layer's bottoms holds indices, for which random numbers would be out of range.
_INDICES = {
    **dict.fromkeys(("SoftmaxWithLoss", "HingeLoss", "InfogainLoss", "BatchReindex"), 1),
    **{"MultinomialLogisticLoss": 1, "ContrastiveLoss": 2, "Embed": 0},
}


class BadUpload(ValueError):
    def __init__(self, problems: Iterable[BadModel]) -> None:
        self.problems = list(dict.fromkeys(map(str, problems)))
        if (more := len(self.problems) - _PROBLEMS_SHOWN) > 0:
            self.problems[_PROBLEMS_SHOWN:] = [f"There are {more:,} more problems."]
        super().__init__(" ".join(self.problems))


@dataclass(frozen=True)
class Upload:
    title: str
    inputs: tuple[Blob, ...]
    layers: tuple[str, ...]
    force_backward: bool
    notes: tuple[str, ...]  # how it differs from the file

    @property
    def usual_batch(self) -> int:
        return self.inputs[0].shape[0]

    def caffe_layers(self, batch_size: int, nvidia: bool) -> list[str]:
        blobs = [
            replace(blob, shape=(batch_size, *blob.shape[1:]))
            if blob.labels or blob.shape[0] == self.usual_batch
            else blob
            for blob in self.inputs
        ]
        return [
            *input_layers(blobs, nvidia=nvidia, with_gradient=self.force_backward),
            *self.layers,
        ]


@lru_cache(maxsize=8)
def read_upload(text: str, input_shape: tuple[int, ...] = ()) -> Upload:
    """Raises BadUpload."""
    try:
        return _read(parse(text), input_shape)
    except BadModel as error:
        raise BadUpload([error]) from None


def _read(model: Message, input_shape: tuple[int, ...]) -> Upload:
    left_out = _check_top_level(model)
    everything = [*model.children("layer"), *map(rules.modernised, model.children("layers"))]
    built = list(filter(rules.in_training, everything))
    problems = _problems(rules.check_harmless, everything)
    problems += _problems(rules.check_type, built)
    data = [one for one in built if one.value("type") in rules.DATA_TYPES]
    layers = [one for one in built if one.value("type") not in rules.DATA_TYPES]
    notes = _adapt(model, layers)
    if problems := problems or _problems(rules.check_fields, layers):
        raise BadUpload(problems)
    if not layers:
        raise BadModel(0, "The model has no layer to time.")
    indices = {name for one in layers for name in _index_blobs(one)}
    inputs = [
        replace(blob, labels=blob.labels or blob.name in indices)
        for blob in inputs_of(model, data, input_shape)
    ]
    losses = _losses(layers, _outputs(inputs, layers))
    inputs = [_kept_intact(blob, layers) for blob in inputs]
    if left_out:
        options = first_few(left_out, _PROBLEMS_SHOWN)
        notes.append(f"Options that BVLC Caffe 1.0 lacks, as a fork's, are left out: {options}.")
    if _number_namesakes(layers):
        notes.append('Layers that share a name are numbered, as in "relu#2", for the profile.')
    if len(built) < len(everything):
        notes.append("Layers outside its TRAIN phase are left out.")
    shapes = " and ".join(" × ".join(map(str, b.shape[1:] or [1])) for b in inputs if not b.labels)
    notes.insert(
        0, f"The model's input is replaced by random data of the shape {shapes or 'none'}."
    )
    if losses:
        notes.append("It has no loss, so one is added; otherwise Caffe would skip most gradients.")
    name = " ".join("".join(filter(str.isprintable, model.value("name"))).split())[:60]
    return Upload(
        title=f"{name} (uploaded)" if name else "Uploaded model",
        inputs=tuple(inputs),
        layers=(*(f"layer {{ {one} }}" for one in layers), *losses),
        force_backward=model.flag("force_backward", False),
        notes=tuple(notes),
    )


def _check_top_level(model: Message) -> list[str]:
    """Returns the options that only a fork knows."""
    if any(name in model for name in ("base_lr", "net", "train_net", "max_iter")):
        raise BadModel(0, "This is a solver. Upload the network that its `net` field names.")
    strange = {one.name: one for one in reversed(model.fields) if one.name not in _TOP_LEVEL}
    for count, one in enumerate(reversed(strange.values()), 1):
        if count > _MOST_FORK_OPTIONS or _is_a_slip(one):
            raise BadModel(one.line, f"A Caffe network has no field {one.name[:60]}.")
    if "layer" in model and "layers" in model:
        raise BadModel(0, 'The model mixes "layer" with the older "layers". Use one of them.')
    return sorted(strange)


def _is_a_slip(one: Field) -> bool:
    """A misspelt field, a layer under another word, or a layer's field beyond its brace."""
    is_layer = isinstance(one.value, Message) and "type" in one.value
    of_a_layer = one.name in (*rules.LINKS, "include", "exclude") or one.name.endswith("_param")
    near = difflib.get_close_matches(one.name.lower(), _NETWORK_FIELDS, n=1, cutoff=0.8)
    return is_layer or of_a_layer or bool(near)


def _number_namesakes(layers: list[Message]) -> bool:
    """Caffe allows them, but its log could not tell them apart. Returns whether there were any."""
    seen: Counter[str] = Counter()
    for one in layers:
        name = one.value("name")
        seen[name] += 1
        if seen[name] > 1:
            one.remove("name")
            one.fields.insert(0, Field("name", Text(f"{name}#{seen[name]}")))
    return len(seen) < len(layers)


def _problems(check: Callable[[Message], None], layers: list[Message]) -> list[BadModel]:
    found = []
    for one in layers:
        try:
            check(one)
        except BadModel as error:
            found.append(error)
        if len(found) == _MOST_PROBLEMS:
            break
    return found


def _adapt(model: Message, layers: list[Message]) -> list[str]:
    """Changes what would make the timing meaningless, and says what it changed."""
    read = {blob for one in layers for blob in one.values("bottom")}
    reporting = [
        one.value("type") in rules.REPORTING_TYPES and read.isdisjoint(one.values("top"))
        for one in layers
    ]
    layers[:] = [one for one, left_out in zip(layers, reporting, strict=True) if not left_out]
    for one in layers:
        one.remove("include", "exclude", "phase", "blobs")
        for options in (part.value for part in one.fields if isinstance(part.value, Message)):
            if options.value("engine") == "CUDNN":  # it is the default wherever it exists
                options.remove("engine")
    typed = [one.remove(*_ARITHMETIC) for one in layers]
    typed += [f"default_{name}" in model for name in _ARITHMETIC]
    frozen = (
        "Some of its layers are frozen (lr_mult: 0), so training computes no gradient for them."
    )
    changes = {
        frozen: list(map(_frozen, layers)),
        "Its Accuracy and ArgMax layers are left out.": reporting,
        "Its own number formats are ignored: the request's precision counts.": typed,
        "Layers without a weight filler get random weights, since zeros compute faster.": list(
            map(_fill, layers)
        ),
        "Its batch normalisation uses each batch's statistics, as in training.": [
            one.child("batch_norm_param").remove("use_global_stats") for one in layers
        ],
    }
    return [note for note, changed in changes.items() if any(changed)]


def _fill(one: Message) -> bool:
    options = one.child(WEIGHTED.get(one.value("type"), ""))
    if not options.fields or "weight_filler" in options:
        return False
    options.fields += parse(HIDDEN_WEIGHTS).fields
    return True


def _kept_intact(blob: Blob, layers: list[Message]) -> Blob:
    """A layer that worked in place on an input would wear its numbers down, step by step."""
    writers = (n for n, one in enumerate(layers) if blob.name in one.values("top"))
    if (first := next(writers, None)) is None:
        return blob
    name = Text(f"{blob.name}/as_drawn")
    for one in layers[: first + 1]:
        one.fields = [
            link._replace(value=name) if link[:2] == ("bottom", blob.name) else link
            for link in one.fields
        ]
    return replace(blob, name=name)


def _frozen(one: Message) -> bool:
    """Only for layers with weights: a BatchNorm layer always freezes its statistics."""
    learning = [learns(spec) for spec in one.children("param")]
    return one.value("type") in WEIGHTED and bool(learning) and not learning[0]


def _index_blobs(one: Message) -> list[str]:
    place = _INDICES.get(one.value("type"))
    return [] if place is None else one.values("bottom")[place : place + 1]


def _outputs(inputs: list[Blob], layers: list[Message]) -> dict[str, str]:
    """Checks the wiring. Returns the blobs that nothing reads, with their layer's type."""
    made = {blob.name for blob in inputs}
    if len(made) < len(inputs):
        raise BadModel(0, "Two inputs of the TRAIN phase have the same name.")
    unread: dict[str, str] = {}
    for one in layers:
        for blob in one.values("bottom"):
            if blob not in made:
                reader = rules.described(one)
                raise BadModel(one.line, f'No earlier layer makes "{blob}", which {reader} reads.')
            unread.pop(blob, None)
        made.update(one.values("top"))
        unread.update(dict.fromkeys(one.values("top"), one.value("type")))
    return unread


def _losses(layers: list[Message], outputs: dict[str, str]) -> list[str]:
    """A sum of squares fits an output of any shape. Its weight keeps gradients of a usual size."""
    if any(one.value("type").endswith("Loss") or "loss_weight" in one for one in layers):
        return []
    return [
        layer(
            f"loss_of/{blob}",
            "Reduction",
            [blob],
            [f"{SYNTHETIC}loss/{blob}"],
            f"loss_weight: {1 if kind == 'Softmax' else 0.0001} {_SUM_OF_SQUARES}",
        )
        for blob, kind in outputs.items()
    ]
