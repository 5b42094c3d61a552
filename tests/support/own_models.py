"""Caffe models as users bring them, and the manual's example workload."""

import json
import re
from pathlib import Path

# 8 x 3 x 3 x 3 + 8, 2 x 8, and 10 x 8 x 15 x 15 + 10 parameters.
DEPLOY_PARAMETERS = 18_250
DEPLOY = """\
name: "Tiny Net"
input: "data"
input_shape { dim: [5, 3, 32, 32] }
layer {
  name: "conv1"  # no filler, as in most deployment files
  type: "Convolution"
  bottom: "data"
  top: "conv1"
  convolution_param { num_output: 8 kernel_h: 3 kernel_w: 3 }
}
layer { name: "bn" type: "BatchNorm" bottom: "conv1" top: "conv1"
        batch_norm_param { use_global_stats: true } }
layer { name: "scale" type: "Scale" bottom: "conv1" top: "conv1" scale_param { bias_term: true } }
layer { name: 'pool', type: 'Pooling', bottom: 'conv1', top: 'pool',
        pooling_param: < pool: MAX; kernel_size: 2; stride: 2 > }
layer { name: "fc" type: "InnerProduct" bottom: "pool" top: "fc"
        inner_product_param { num_output: 10 } }
layer { name: "prob" type: "Softmax" bottom: "fc" top: "prob" }
"""
TRAINING = """\
layer {
  name: "digits" type: "Data" top: "data" top: "label" include { phase: TRAIN }
  transform_param { mean_file: "/no/such/mean.binaryproto" }
  data_param { source: "/no/such/lmdb" batch_size: 16 backend: LMDB }
}
layer {
  name: "digits" type: "Data" top: "data" top: "label" include { phase: TEST }
  data_param { source: "/no/such/lmdb" batch_size: 100 }
}
layer { name: "fc" type: "InnerProduct" bottom: "data" top: "fc"
        inner_product_param { num_output: 10 weight_filler { type: "xavier" } } }
layer { name: "accuracy" type: "Accuracy" bottom: "fc" bottom: "label" top: "accuracy" }
layer { name: "loss" type: "SoftmaxWithLoss" bottom: "fc" bottom: "label" top: "loss" }
"""
# The format of 2014, in which VGG was published. Its bias is frozen.
OLD_FORMAT = """\
input: "data" input_dim: 2 input_dim: 3 input_dim: 8 input_dim: 8
force_backward: true
layers { name: "fc" type: INNER_PRODUCT bottom: "data" top: "fc" blobs_lr: 1 blobs_lr: 0
         weight_decay: 1 inner_product_param { num_output: 4 } }
layers { name: "relu" type: RELU bottom: "fc" top: "fc" }
"""


def manuals_workload():
    """The admin form's fields, and its parameters' rows, as the manual gives them."""
    page = (Path(__file__).parents[2] / "docs/topics/own-workloads.md").read_text()
    example = page.partition("### A throughput, in the admin")[2].partition("\n### ")[0]
    fields = dict(re.findall(r"^\| ([A-Z][\w ]+) \| `([^`]+)`", example, re.MULTILINE))
    fields["Script"] = example.split("```python\n")[1].split("```")[0]
    rows = [re.findall(r"`([^`]+)`", row) for row in re.findall(r"^\| `.*", example, re.MULTILINE)]
    return fields, rows


def manuals_latency():
    """The body that registers it, and the request that runs it, as the manual gives them."""
    page = (Path(__file__).parents[2] / "docs/topics/own-workloads.md").read_text()
    example = page.partition("### A latency, through the API")[2].partition("\n### ")[0]
    workload, script, commands = re.findall(r"(?s)```\w+\n(.*?)```", example)
    request = re.search(r"requests -d '(.*)'", commands)[1]
    return {**json.loads(workload), "script": script}, json.loads(request)
