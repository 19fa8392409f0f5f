"""The packages that run a model, imported so that they report to nobody."""

import os

# ONNX Runtime's own builds report to their maker, unless they are told this before they load.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime
from tokenizers import Tokenizer

onnxruntime.disable_telemetry_events()

__all__ = ["Tokenizer", "onnxruntime"]
