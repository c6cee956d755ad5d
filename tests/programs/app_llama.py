"""llama.cpp loads a small model with random weights, and decodes a prompt and a few tokens.

The argument is how many tokens. With 0 it decodes nothing, and so compiles no kernel. With `leak`
after that, it loses its context. With `timed`, it prints its CPU time for a token.
"""

import ctypes
import json
import os
import sys
import tempfile
import time

import gguf
import numpy
from cyllama.llama import llama_cpp as llama

WIDTH, HIDDEN, HEADS, LAYERS, WORDS, CONTEXT = 512, 4096, 8, 2, 1024, 2048


def write_model(path):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(CONTEXT)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(HIDDEN)
    writer.add_block_count(LAYERS)
    writer.add_head_count(HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_vocab_size(WORDS)
    writer.add_tokenizer_model("none")

    shapes = {
        "token_embd": (WORDS, WIDTH),
        "output_norm": (WIDTH,),
        "output": (WORDS, WIDTH),
    }
    layer = {f"attn_{name}": (WIDTH, WIDTH) for name in ["q", "k", "v", "output"]}
    layer |= {"attn_norm": (WIDTH,), "ffn_norm": (WIDTH,)}
    layer |= {
        "ffn_gate": (HIDDEN, WIDTH),
        "ffn_up": (HIDDEN, WIDTH),
        "ffn_down": (WIDTH, HIDDEN),
    }
    shapes |= {
        f"blk.{index}.{name}": shape
        for index in range(LAYERS)
        for name, shape in layer.items()
    }
    random = numpy.random.default_rng(0)
    for name, shape in shapes.items():
        precision = numpy.float16 if len(shape) == 2 else numpy.float32
        writer.add_tensor(
            f"{name}.weight", (random.standard_normal(shape) / WIDTH).astype(precision)
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def generate(path, tokens):
    llama.ggml_backend_load_all()
    model_settings = llama.LlamaModelParams()
    model_settings.n_gpu_layers = 99
    model = llama.LlamaModel(path, model_settings)
    settings = llama.LlamaContextParams()
    settings.n_ctx = CONTEXT
    context = llama.LlamaContext(model, settings)  # @lost
    if "leak" in sys.argv:
        # A reference that is never given back, as from a faulty extension.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(context))

    # For a prompt this long, oneDNN makes a pool of its own, which it keeps to the end.
    prompt = list(range(200))
    if tokens:
        context.decode(llama.llama_batch_get_one(prompt))
    # The logits may be garbage, so the next token is not sampled from them.
    times = []
    for position in range(len(prompt), len(prompt) + tokens):
        context.decode(llama.llama_batch_get_one([position % WORDS], position))
        times.append(time.thread_time_ns())
    if "timed" in sys.argv:
        # The median leaves out the tokens for which a kernel is compiled.
        print(json.dumps({"nanos": numpy.median(numpy.diff(times))}))


with tempfile.TemporaryDirectory() as directory:
    file = os.path.join(directory, "model.gguf")
    write_model(file)
    generate(file, int(sys.argv[1]) if sys.argv[1:] else 3)
