"""Short texts of many classes, and their embeddings by all-MiniLM-L6-v2.

The first use of a set downloads the model from the Hugging Face hub, and takes about a minute.
The embeddings are then kept in ``.embeddings_cache``, or in the folder ``SIDELEARN_CACHE`` names.
"""

import hashlib
import os
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from problems.files import DEFAULT_FOLDER

TEXT_SETS = ("banking", "stack", "snippets", "gnews")
CACHE = Path(os.environ.get("SIDELEARN_CACHE", Path(__file__).parents[1] / ".embeddings_cache"))
MODEL = "Xenova/all-MiniLM-L6-v2"  # the ONNX form, which needs no PyTorch
MAX_TOKENS = 256  # the model's own limit in sentence-transformers
BATCH_SIZE = 32
MIN_CLASS_SIZE = 10


def load_texts(name, folder=DEFAULT_FOLDER):
    """Return a list of texts and their classes as codes, without the classes of under 10 rows."""
    table = pd.read_csv(Path(folder) / "texts" / f"{name}.csv", keep_default_na=False)
    class_sizes = table.groupby("y")["y"].transform("size")
    table = table[class_sizes >= MIN_CLASS_SIZE]

    _, codes = np.unique(table["y"], return_inverse=True)
    return table["text"].tolist(), codes


def load_embeddings(name, folder=DEFAULT_FOLDER):
    """Return the embeddings and classes of the rows of `load_texts`."""
    texts, y = load_texts(name, folder)
    path = cache_path(name, texts)
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(".part.npy")
        np.save(unfinished, embed(texts))
        unfinished.replace(path)
    return np.load(path), y


def cache_path(name, texts):
    """Return a path that changes with the texts and the model."""
    digest = hashlib.sha256("\0".join([MODEL, *texts]).encode()).hexdigest()
    return CACHE / f"{name}-{digest[:8]}.npy"


def model_file(name="onnx/model.onnx"):
    """Return the path of one of the model's files, which is downloaded on first use."""
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(MODEL, name))


@cache
def load_model():
    """Return the tokenizer and the network."""
    from onnxruntime import InferenceSession
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(model_file("tokenizer.json")))
    tokenizer.enable_padding()
    tokenizer.enable_truncation(MAX_TOKENS)
    return tokenizer, InferenceSession(model_file())


def embed(texts):
    """Return the mean of each text's token states, at unit length: 384 columns of float32."""
    tokenizer, session = load_model()

    batches = []
    for start in range(0, len(texts), BATCH_SIZE):
        encodings = tokenizer.encode_batch(texts[start : start + BATCH_SIZE])
        ids = np.array([encoding.ids for encoding in encodings])
        mask = np.array([encoding.attention_mask for encoding in encodings])
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        states = session.run(None, inputs)[0]
        batches.append((states * mask[:, :, None]).sum(axis=1))

    sums = np.vstack(batches)
    return (sums / np.linalg.norm(sums, axis=1, keepdims=True)).astype(np.float32)
