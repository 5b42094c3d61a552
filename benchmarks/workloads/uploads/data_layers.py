"""The shapes that an uploaded model's data layers would deliver."""

from collections.abc import Iterator

from benchmarks.workloads.caffe.prototxt import BadModel, Message
from benchmarks.workloads.caffe.synthetic_input import Blob
from benchmarks.workloads.uploads.layer_rules import check_name, described

Shape = tuple[int, ...]

_MAX_INPUTS = 32
_MAX_AXES = 9
_OPTIONS = {
    "Data": "data_param",
    "HDF5Data": "hdf5_data_param",
    "ImageData": "image_data_param",
    "MemoryData": "memory_data_param",
    "WindowData": "window_data_param",
}


def inputs_of(model: Message, data_layers: list[Message], given: Shape) -> list[Blob]:
    """`given` is one item of the first input, where the user has said what that is."""
    blobs = list(_declared_inputs(model))
    for layer in data_layers:
        if not (tops := layer.values("top")):
            raise BadModel(layer.line, f"There is no top in {described(layer)}.")
        shapes = _shapes(layer, () if blobs else given)
        labelled = layer.value("type") in _OPTIONS
        for number, top in enumerate(tops):
            check_name(top, layer.line)
            shape = _checked(shapes[min(number, len(shapes) - 1)], layer.line)
            blobs.append(Blob(top, shape, labels=labelled and number > 0))
    if not blobs:
        raise BadModel(0, "The model has no input and no data layer for the TRAIN phase.")
    if len(blobs) > _MAX_INPUTS:
        raise BadModel(0, f"A model may have {_MAX_INPUTS} inputs.")
    if given and len(given) + 1 > max(len(blobs[0].shape), 4):
        raise BadModel(0, "The input shape is that of one item. Leave the batch size out of it.")
    if given:
        blobs[0] = Blob(blobs[0].name, (blobs[0].shape[0], *given))
    return blobs


def _declared_inputs(model: Message) -> Iterator[Blob]:
    sizes = model.numbers("input_dim")
    shapes = [tuple(shape.numbers("dim")) for shape in model.children("input_shape")]
    shapes = shapes or [tuple(sizes[start : start + 4]) for start in range(0, len(sizes), 4)]
    lines = [one.line for one in model.fields if one.name == "input"]
    if len(shapes) != len(lines) or len(sizes) % 4:
        advice = "Each input needs one input_shape, or four input_dim."
        raise BadModel(next(iter(lines), 0), advice)
    for name, shape, line in zip(model.values("input"), shapes, lines, strict=True):
        check_name(name, line)
        yield Blob(name, _checked(shape, line))


def _shapes(layer: Message, given: Shape) -> list[Shape]:
    """The last one also serves any further tops."""
    kind = layer.value("type")
    if kind in _OPTIONS:
        options = layer.child(_OPTIONS[kind])
        batch = options.number("batch_size", 1)
        own = given if kind == "HDF5Data" else given[-3:]  # the others hold images
        return [(batch, *(own or _image(layer, options))), (batch,)]
    options = layer.child("input_param" if kind == "Input" else "dummy_data_param")
    if shapes := [tuple(shape.numbers("dim")) for shape in options.children("shape")]:
        return shapes
    columns = [options.numbers(name) for name in ("num", "channels", "height", "width")]
    if all(columns):
        rows = range(max(map(len, columns)))
        return [tuple(column[min(row, len(column) - 1)] for column in columns) for row in rows]
    if given:
        return [(1, *given)]
    raise _unknown_shape(layer)


def _image(layer: Message, options: Message) -> Shape:
    transform = layer.child("transform_param")
    crop = transform.number("crop_size") or options.number("crop_size")
    height = crop or options.number("height") or options.number("new_height")
    width = crop or options.number("width") or options.number("new_width")
    if not (height and width):
        raise _unknown_shape(layer)
    grey = not options.flag("is_color", True) or transform.flag("force_gray", False)
    means = len(transform.values("mean_value"))
    return options.number("channels") or (1 if grey else means if means > 1 else 3), height, width


def _unknown_shape(layer: Message) -> BadModel:
    return BadModel(
        layer.line,
        f"The size of the images is not stated in {described(layer)}. "
        "Give it as the input shape (input_shape), such as 1x28x28.",
    )


def _checked(shape: Shape, line: int) -> Shape:
    if not 0 < len(shape) <= _MAX_AXES or 0 in shape:
        raise BadModel(line, f"An input has 1 to {_MAX_AXES} dimensions, and none may be 0.")
    return shape
