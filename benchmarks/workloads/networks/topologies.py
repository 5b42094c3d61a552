"""The built-in networks, each defined once."""

from functools import partial

from benchmarks.workloads.networks.network import Network
from benchmarks.workloads.networks.workload import Topology


def _lenet() -> Network:
    net = Network(channels=1, size=28)
    net.conv("conv1", 20, 5, relu=False)
    net.max_pool("pool1", 2, 2)
    net.conv("conv2", 50, 5, relu=False)
    net.max_pool("pool2", 2, 2)
    net.dense("fc1", 500)
    net.dense("fc2", 10, relu=False)
    return net


def _classifier(net: Network) -> Network:
    for number in (6, 7):
        net.dense(f"fc{number}", 4096)
        net.dropout(f"drop{number}", 0.5)
    net.dense("fc8", 1000, relu=False)
    return net


def _alexnet(groups: int) -> Network:
    net = Network(channels=3, size=227)
    net.conv("conv1", 96, 11, stride=4)
    net.lrn("norm1")
    net.max_pool("pool1", 3, 2)
    net.conv("conv2", 256, 5, pad=2, groups=groups)
    net.lrn("norm2")
    net.max_pool("pool2", 3, 2)
    net.conv("conv3", 384, 3, pad=1)
    net.conv("conv4", 384, 3, pad=1, groups=groups)
    net.conv("conv5", 256, 3, pad=1, groups=groups)
    net.max_pool("pool5", 3, 2)
    return _classifier(net)


def _vgg(depths: tuple[int, ...]) -> Network:
    net = Network(channels=3, size=224)
    for block, (depth, width) in enumerate(zip(depths, (64, 128, 256, 512, 512), strict=True), 1):
        for number in range(1, depth + 1):
            net.conv(f"conv{block}_{number}", width, 3, pad=1)
        net.max_pool(f"pool{block}", 2, 2)
    return _classifier(net)


# Channels of the 1x1, 3x3 reduction, 3x3, 5x5 reduction, 5x5 and pool projection.
_INCEPTION_WIDTHS = {
    "3a": (64, 96, 128, 16, 32, 32),
    "3b": (128, 128, 192, 32, 96, 64),
    "4a": (192, 96, 208, 16, 48, 64),
    "4b": (160, 112, 224, 24, 64, 64),
    "4c": (128, 128, 256, 24, 64, 64),
    "4d": (112, 144, 288, 32, 64, 64),
    "4e": (256, 160, 320, 32, 128, 128),
    "5a": (256, 160, 320, 32, 128, 128),
    "5b": (384, 192, 384, 48, 128, 128),
}


def _inception(net: Network, name: str, widths: tuple[int, ...]) -> None:
    one, reduce3, three, reduce5, five, projection = widths
    source = net.last
    branches = [net.conv(f"{name}_1x1", one, 1)]
    for kernel, reduced, width in ((3, reduce3, three), (5, reduce5, five)):
        branch = f"{name}_{kernel}x{kernel}"
        net.conv(f"{branch}_reduce", reduced, 1, after=source)
        branches.append(net.conv(branch, width, kernel, pad=kernel // 2))
    net.max_pool(f"{name}_pool", 3, 1, pad=1, after=source)
    branches.append(net.conv(f"{name}_projection", projection, 1))
    net.concat(name, branches)


def _googlenet() -> Network:
    net = Network(channels=3, size=224)
    net.conv("conv1", 64, 7, stride=2, pad=3)
    net.max_pool("pool1", 3, 2)
    net.lrn("norm1")
    net.conv("conv2_reduce", 64, 1)
    net.conv("conv2", 192, 3, pad=1)
    net.lrn("norm2")
    for module, widths in _INCEPTION_WIDTHS.items():
        if module.endswith("a"):
            net.max_pool(f"pool{int(module[0]) - 1}", 3, 2)
        _inception(net, f"inception_{module}", widths)
    net.global_avg_pool("pool5")
    net.dropout("drop5", 0.4)
    net.dense("classifier", 1000, relu=False)
    return net


def _conv_norm(
    net: Network,
    name: str,
    channels: int,
    kernel: int,
    gain: float = 1.0,
    *,
    stride: int = 1,
    groups: int = 1,
    after: str | None = None,
) -> str:
    net.conv(
        name,
        channels,
        kernel,
        stride=stride,
        pad=kernel // 2,
        groups=groups,
        bias=False,
        relu=False,
        after=after,
    )
    return net.batch_norm(f"{name}_norm", gain)


# An untrained network in inference mode normalises nothing, so each full-sized residual branch
# would double the variance, and a deep one would overflow fp16.
_BRANCH_GAIN = 0.2


def _bottleneck(net: Network, name: str, width: int, stride: int) -> None:
    shortcut, resized = net.last, stride > 1 or net.channels != 4 * width
    _conv_norm(net, f"{name}_reduce", width, 1)
    net.activation("relu")
    _conv_norm(net, f"{name}_3x3", width, 3, stride=stride)
    net.activation("relu")
    branch = _conv_norm(net, f"{name}_expand", 4 * width, 1, _BRANCH_GAIN)
    if resized:
        shortcut = _conv_norm(net, f"{name}_shortcut", 4 * width, 1, stride=stride, after=shortcut)
    net.add(name, branch, shortcut)
    net.activation("relu")


def _resnet(depths: tuple[int, ...]) -> Network:
    """Version 1.5, which strides in the 3x3 convolution."""
    net = Network(channels=3, size=224)
    _conv_norm(net, "conv1", 64, 7, stride=2)
    net.activation("relu")
    net.max_pool("pool1", 3, 2)
    for stage, depth in enumerate(depths):
        for block in range(1, depth + 1):
            stride = 2 if stage and block == 1 else 1
            _bottleneck(net, f"res{stage + 2}_{block}", 64 * 2**stage, stride)
    net.global_avg_pool("pool5")
    net.dense("classifier", 1000, relu=False)
    return net


# Expansion, channels, blocks, and the stride of the first block.
_MOBILENET_STAGES = (
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
)


def _inverted_residual(net: Network, name: str, expansion: int, channels: int, stride: int) -> None:
    source, wide = net.last, expansion * net.channels
    residual = stride == 1 and net.channels == channels
    if expansion > 1:
        _conv_norm(net, f"{name}_expand", wide, 1)
        net.activation("relu6")
    _conv_norm(net, f"{name}_depthwise", wide, 3, stride=stride, groups=wide)
    net.activation("relu6")
    branch = _conv_norm(net, f"{name}_project", channels, 1, _BRANCH_GAIN if residual else 1.0)
    if residual:
        net.add(name, branch, source)


def _mobilenet_v2() -> Network:
    net = Network(channels=3, size=224)
    _conv_norm(net, "conv1", 32, 3, stride=2)
    net.activation("relu6")
    for stage, (expansion, channels, blocks, stride) in enumerate(_MOBILENET_STAGES, 1):
        for block in range(1, blocks + 1):
            name = f"block{stage}_{block}"
            _inverted_residual(net, name, expansion, channels, stride if block == 1 else 1)
    _conv_norm(net, "conv2", 1280, 1)
    net.activation("relu6")
    net.global_avg_pool("pool")
    net.dropout("drop", 0.2)
    net.dense("classifier", 1000, relu=False)
    return net


def _encoder_block(net: Network, name: str, heads: int) -> None:
    source, width = net.last, net.channels
    net.layer_norm(f"{name}_norm1")
    net.token_dense(f"{name}_qkv", 3 * width)
    net.attention(f"{name}_attention", heads)
    attended = net.add(f"{name}_add1", net.token_dense(f"{name}_projection", width), source)
    net.layer_norm(f"{name}_norm2")
    net.token_dense(f"{name}_mlp1", 4 * width)
    net.activation("gelu")
    net.add(f"{name}_add2", net.token_dense(f"{name}_mlp2", width), attended)


def _vit_b_16() -> Network:
    net = Network(channels=3, size=224)
    net.conv("patches", 768, 16, stride=16, relu=False)
    net.tokens("tokens")
    for block in range(1, 13):
        _encoder_block(net, f"block{block}", heads=12)
    net.layer_norm("norm")
    net.first_token("class_token")
    net.dense("classifier", 1000, relu=False)
    return net


TOPOLOGIES = {
    name: Topology(name=name, title=title, usual_batch=usual_batch, build=build)
    for name, title, usual_batch, build in (
        ("lenet", "LeNet", 64, _lenet),
        ("alexnet_group1", "AlexNet (ungrouped)", 256, partial(_alexnet, 1)),
        ("alexnet_group2", "AlexNet (two groups)", 256, partial(_alexnet, 2)),
        ("googlenet", "GoogLeNet", 32, _googlenet),
        ("vgg_16", "VGG-16", 32, partial(_vgg, (2, 2, 3, 3, 3))),
        ("vgg_19", "VGG-19", 32, partial(_vgg, (2, 2, 4, 4, 4))),
        ("resnet_50", "ResNet-50", 32, partial(_resnet, (3, 4, 6, 3))),
        ("resnet_101", "ResNet-101", 32, partial(_resnet, (3, 4, 23, 3))),
        ("resnet_152", "ResNet-152", 32, partial(_resnet, (3, 8, 36, 3))),
        ("mobilenet_v2", "MobileNetV2", 64, _mobilenet_v2),
        ("vit_b_16", "ViT-B/16", 32, _vit_b_16),
    )
}

CLASSIC_SET = ("alexnet_group1", "alexnet_group2", "googlenet", "vgg_19")
