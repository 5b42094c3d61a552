pytest_plugins = [
    "tests.support.cast",
    "tests.support.gpus",
    "tests.support.services",
    "tests.support.docker",
    "tests.support.portal",
    "tests.support.browser",
]
