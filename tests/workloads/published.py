"""What the built-in networks' authors and the model zoos publish."""

# Trainable parameters, and billions of multiply-adds in an image's forward pass where the
# torchvision model zoo has the same network.
PUBLISHED = {
    "lenet": (431_080, None),
    "alexnet_group1": (62_378_344, None),
    "alexnet_group2": (60_965_224, None),
    "googlenet": (6_998_552, None),
    "vgg_16": (138_357_544, 15.47),
    "vgg_19": (143_667_240, 19.63),
    "resnet_50": (25_557_032, 4.09),
    "resnet_101": (44_549_160, 7.80),
    "resnet_152": (60_192_808, 11.51),
    "mobilenet_v2": (3_504_872, 0.30),
    "vit_b_16": (86_567_656, 17.56),
}
