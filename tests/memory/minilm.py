"""all-MiniLM-L6-v2 (sentence-transformers; Xenova's ONNX build) as an `embed` function."""

import numpy
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

MODEL = "Xenova/all-MiniLM-L6-v2"


def download():
    return [hf_hub_download(MODEL, name) for name in ("tokenizer.json", "onnx/model.onnx")]


def embedder(tokenizer_file, model_file):
    settings = Tokenizer.from_file(tokenizer_file)
    settings.padding = None
    tokenizer = settings.compile()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model_file, options)

    def one(text):
        ids = numpy.array([tokenizer.encode(text).ids], dtype=numpy.int64)
        inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        return session.run(None, inputs)[0][0].mean(axis=0)

    return lambda texts: numpy.stack([one(text) for text in texts])
