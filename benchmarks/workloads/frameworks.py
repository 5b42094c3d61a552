"""The frameworks that a stack can be of."""

# Those that the built-in topologies are translated for.
FRAMEWORKS = {"caffe": "Caffe", "tensorflow": "TensorFlow", "pytorch": "PyTorch"}
# A stack of any other runs only registered workloads.
STACK_FRAMEWORKS = {**FRAMEWORKS, "other": "another framework"}
