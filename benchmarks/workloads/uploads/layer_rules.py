"""Which of an uploaded model's layers may run, and what they may say."""

import difflib
import re
from functools import lru_cache

from benchmarks.workloads.caffe.prototxt import BadModel, Field, Message, Text
from benchmarks.workloads.caffe.synthetic_input import SYNTHETIC

DATA_TYPES = ("Data", "DummyData", "HDF5Data", "ImageData", "Input", "MemoryData", "WindowData")
# They give no gradient, and nothing is lost by leaving them out.
REPORTING_TYPES = ("Accuracy", "ArgMax")
_COMPUTING_TYPES = (
    *("AbsVal", "BatchNorm", "BatchReindex", "Bias", "BNLL", "Concat", "ContrastiveLoss"),
    *("Convolution", "Crop", "Deconvolution", "Dropout", "Eltwise", "ELU", "Embed"),
    *("EuclideanLoss", "Exp", "Filter", "Flatten", "HingeLoss", "Im2col", "InfogainLoss"),
    *("InnerProduct", "Log", "LRN", "MultinomialLogisticLoss", "MVN", "Parameter", "Pooling"),
    *("Power", "PReLU", "Reduction", "ReLU", "Reshape", "Scale", "Sigmoid"),
    *("SigmoidCrossEntropyLoss", "Silence", "Slice", "Softmax", "SoftmaxWithLoss", "Split", "SPP"),
    *("TanH", "Tile"),
)
_KNOWN_TYPES = (*DATA_TYPES, *REPORTING_TYPES, *_COMPUTING_TYPES)
_REFUSED_TYPES = {
    "Python": "runs code",
    "HDF5Output": "writes a file",
    "DetectionOutput": "can read and write files",
    "DetectionEvaluate": "reads a file",
    "Threshold": "has no backward pass to time",
    **dict.fromkeys(("LSTM", "RNN"), "takes time steps where other layers take the batch"),
}
# Before 2015 a type was an enum, such as INNER_PRODUCT.
_OLD_TYPES = {kind.upper(): kind for kind in (*_KNOWN_TYPES, *_REFUSED_TYPES)}
_OLD_TYPES["SOFTMAXLOSS"] = "SoftmaxWithLoss"
LINKS = ("name", "type", "bottom", "top", "loss_weight", "param", "propagate_down")
_NAMES_A_FILE = re.compile(r"source|module|\w*(_file|_folder|_directory|_path|file_name)")
# Names come back in Caffe's log, which must not be mistaken for its own words.
_PLAIN_TEXT = re.compile(r"[!#-&(-\[\]-~]{1,200}")


def described(layer: Message) -> str:
    name = "".join(filter(str.isprintable, layer.value("name")))[:60]
    return f'the layer "{name}"' if name else "a layer without a name"


def modernised(layer: Message) -> Message:
    """A `layers` block, in today's form."""
    if "layer" in layer:
        advice = "Convert it with Caffe's upgrade_net_proto_text."
        raise BadModel(layer.line, f"This is Caffe's first format, from before 2014. {advice}")
    kind = layer.value("type")
    columns = {"name": "param", "lr_mult": "blobs_lr", "decay_mult": "weight_decay"}
    values = {new: layer.values(old) for new, old in columns.items()}
    layer.remove("type", "blob_share_mode", *columns.values())
    layer.fields.append(Field("type", Text(_OLD_TYPES.get(kind.replace("_", ""), kind))))
    for number in range(max(map(len, values.values()))):
        spec = [Field(name, row[number]) for name, row in values.items() if number < len(row)]
        layer.fields.append(Field("param", Message(spec)))
    return layer


def in_training(layer: Message) -> bool:
    """`caffe time` builds the TRAIN phase, at level 0 and with no stage."""

    def met(rule: Message) -> bool:
        train = rule.value("phase", "TRAIN") in ("TRAIN", "0")
        return train and "stage" not in rule and not rule.number("min_level")

    included = any(map(met, layer.children("include") or [Message()]))
    return included and not any(map(met, layer.children("exclude")))


def check_harmless(layer: Message) -> None:
    """Asked of every layer, whatever its phase."""
    kind = layer.value("type")
    if kind in _REFUSED_TYPES:
        cause = f"is of the type {kind}, which {_REFUSED_TYPES[kind]}"
        raise _refusal(
            layer, f"{cause}. Remove it, or ask an administrator to register a workload."
        )


def check_type(layer: Message) -> None:
    kind = layer.value("type")
    if len(layer.values("type")) != 1:
        raise _refusal(layer, "needs exactly one type.")
    if kind not in _KNOWN_TYPES and kind not in _REFUSED_TYPES:
        raise _refusal(layer, f"has the unknown type {kind[:60]!r}. {_hint(kind[:60])}")


@lru_cache(maxsize=64)
def _hint(kind: str) -> str:
    """Forks name their layers after those that they resemble: ROIPooling is no misspelt Pooling."""
    spelt = kind.upper().replace("_", "")
    for near in difflib.get_close_matches(spelt, _OLD_TYPES, n=1, cutoff=0.8):
        if spelt == near or near not in spelt:
            return f"Did you mean {_OLD_TYPES[near]}?"
    return (
        "BVLC Caffe 1.0 has no such layer, so unless it is misspelt it is a fork's. Replace it, or "
        "ask an administrator to register a workload that runs in that fork."
    )


def check_fields(layer: Message) -> None:
    """For a layer that Caffe will be given."""
    if len(layer.values("name")) != 1:
        raise _refusal(layer, "needs exactly one name.")
    for one in layer.fields:
        if one.name not in LINKS and not one.name.endswith("_param"):
            raise BadModel(one.line, f"A layer has no field {one.name[:60]}.")
    for one in layer.walk():
        if _NAMES_A_FILE.fullmatch(one.name):
            raise _refusal(layer, f"touches a file through its {one.name}. Remove that.")
        if isinstance(one.value, Text):
            check_name(one.value, one.line)


def check_name(name: str, line: int) -> None:
    if not _PLAIN_TEXT.fullmatch(name) or name.startswith(SYNTHETIC):
        rule = f'up to 200 ASCII characters, without spaces or quotes, not starting "{SYNTHETIC}"'
        raise BadModel(line, f"{name[:60]!r} cannot be used as a name. Use {rule}.")


def _refusal(layer: Message, predicate: str) -> BadModel:
    subject = described(layer)
    return BadModel(layer.line, f"{subject[0].upper()}{subject[1:]} {predicate}")
