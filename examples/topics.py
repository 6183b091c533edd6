"""From sentences to named topics: embed them with MiniLM, cluster, and show each topic's core.

    pip install huggingface-hub onnxruntime "tokenizers>=1"
    python examples/topics.py [FILE]

FILE has one sentence a line. Without it, the sentences are those of Python's language reference.
The model (23 MB) is downloaded from huggingface.co on the first run.
"""

import re
import sys
from collections import Counter
from pathlib import Path
from pydoc_data.topics import topics as reference

import numpy as np
from huggingface_hub import hf_hub_download
from onnxruntime import InferenceSession
from tokenizers import Tokenizer

import fast_cluster as fc

MODEL = "Xenova/all-MiniLM-L6-v2"
tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()
network = InferenceSession(hf_hub_download(MODEL, "onnx/model_quantized.onnx"))


def embed(sentence: str) -> np.ndarray:
    ids = np.array([tokenizer.encode(sentence, padding=None).ids], np.int64)
    feed = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    vector = network.run(None, feed)[0][0].mean(axis=0)
    return vector / np.linalg.norm(vector)


def count_words(texts: list[str]) -> Counter[str]:
    return Counter(word for text in texts for word in set(re.findall(r"\w{4,}", text.lower())))


if len(sys.argv) > 1:
    lines = Path(sys.argv[1]).read_text(encoding="utf-8").splitlines()
else:
    prose = " ".join(" ".join(reference.values()).split())
    lines = re.findall(r'(?<=\. )[A-Z][\w ,"()-]{40,160}\.(?= )', prose)
sentences = [line for line in dict.fromkeys(lines) if line.strip()]
X = np.array([embed(sentence) for sentence in sentences])

fit = fc.leiden(X, metric="cosine")
print(f"{len(sentences):,} sentences in {fit.n_clusters} topics")

everywhere, names = count_words(sentences), []
for topic, size in enumerate(fit.sizes):
    rows = np.flatnonzero(fit == topic)
    inside = count_words([sentences[row] for row in rows])
    telling = sorted(inside, key=lambda word: (-(inside[word] ** 2) / everywhere[word], word))
    names.append(", ".join(telling[:3]))
    print(f"\n{names[-1]} ({size} sentences)")
    for row in rows[np.argsort(-X[rows] @ X[rows].mean(axis=0))[:2]]:
        print(f"    {sentences[row]}")

question = "How do I catch an exception and raise it again?"
print(f"\n{question} -> {names[fit.predict([embed(question)])[0]]}")
