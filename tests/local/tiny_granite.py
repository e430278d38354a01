"""A model that is published as Granite is, at a size that a test can afford. Its weights are random."""

import json

import numpy as np
from gguf.vocab import bytes_to_unicode

WIDTH, INNER = 64, 128
MARKERS = ["<|start_of_role|>", "<|end_of_role|>", "<|tool_call|>"]
VOCABULARY = ["<|end_of_text|>", *bytes_to_unicode().values(), "th", "the"]
CONFIG = {
    "model_type": "granite",
    "hidden_size": WIDTH,
    "intermediate_size": INNER,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "max_position_embeddings": 2048,
    "rms_norm_eps": 1e-5,
    "rope_theta": 1e7,
    "attention_multiplier": 0.5,
    "embedding_multiplier": 12.0,
    "residual_multiplier": 0.25,
    "logits_scaling": 8.0,
    "bos_token_id": 0,
    "eos_token_id": 0,
}
SHAPES = {
    "embed_tokens": (len(VOCABULARY) + len(MARKERS), WIDTH),
    "layers.0.input_layernorm": (WIDTH,),
    "layers.0.self_attn.q_proj": (WIDTH, WIDTH),
    "layers.0.self_attn.k_proj": (WIDTH // 2, WIDTH),
    "layers.0.self_attn.v_proj": (WIDTH // 2, WIDTH),
    "layers.0.self_attn.o_proj": (WIDTH, WIDTH),
    "layers.0.post_attention_layernorm": (WIDTH,),
    "layers.0.mlp.gate_proj": (INNER, WIDTH),
    "layers.0.mlp.up_proj": (INNER, WIDTH),
    "layers.0.mlp.down_proj": (WIDTH, INNER),
    "norm": (WIDTH,),
}


def published_files():
    """Two shards, markers whose ids lie beyond the vocabulary, and merges written as pairs."""
    added = [(0, VOCABULARY[0]), *enumerate(MARKERS, len(VOCABULARY))]
    tokenizer = {
        "added_tokens": [{"id": id, "content": content, "special": True} for id, content in added],
        "model": {"vocab": {token: id for id, token in enumerate(VOCABULARY)}, "merges": [["t", "h"], ["th", "e"]]},
    }
    return {
        "config.json": json.dumps(CONFIG).encode(),
        "tokenizer.json": json.dumps(tokenizer).encode(),
        "model-00001-of-00002.safetensors": _shard(list(SHAPES)[:6]),
        "model-00002-of-00002.safetensors": _shard(list(SHAPES)[6:]),
    }


def _shard(names):
    random, header, data = np.random.default_rng(0), {}, b""
    for name in names:
        weights = (random.standard_normal(SHAPES[name], np.float32).view(np.uint32) >> 16).astype("<u2").tobytes()
        offsets = [len(data), len(data) + len(weights)]
        header[f"model.{name}.weight"] = {"dtype": "BF16", "shape": SHAPES[name], "data_offsets": offsets}
        data += weights
    encoded = json.dumps(header).encode()
    return len(encoded).to_bytes(8, "little") + encoded + data
