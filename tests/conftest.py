# Each comes after those that it imports.
pytest_plugins = [
    "tests.support.needs",
    "tests.support.gpus",
    "tests.support.cast",
    "tests.support.services",
    "tests.support.docker",
    "tests.support.portal",
    "tests.support.browser",
]
