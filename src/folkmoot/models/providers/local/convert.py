"""Turns a model's published weights (bfloat16 safetensors) into a quantised GGUF file, with no PyTorch.

Its makers' own files are the source. Models differ in details that fail silently, such as the pre-tokenizer, so only
the families in `families.py` are taken.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType
from numpy.typing import NDArray
from tqdm import tqdm  # type: ignore[import-untyped]

from folkmoot.models.providers.local.families import Family


@dataclass(frozen=True, slots=True)
class _Tensor:
    """Where one tensor lies in a safetensors file. The library for those can't give bfloat16 to NumPy."""

    name: str
    shape: tuple[int, ...]
    file: Path
    offset: int

    def read(self) -> NDArray[np.float32]:
        upper_halves = np.fromfile(self.file, "<u2", count=int(np.prod(self.shape)), offset=self.offset)
        return (upper_halves.astype(np.uint32) << 16).view(np.float32).reshape(self.shape)


def converted_size(published_size: int, family: Family) -> int:
    """About how many bytes the GGUF file takes, if the published weights take this many, at two for each."""
    weights_in_block, bytes_in_block = gguf.GGML_QUANT_SIZES[GGMLQuantizationType[family.quantisation]]
    with_embeddings = 1.05  # which are kept at eight bits
    return int(published_size / 2 / weights_in_block * bytes_in_block * with_embeddings)


def convert(folder: Path, shards: Sequence[str], family: Family, target: Path) -> None:
    """Write `target` from the files in `folder`, with one tensor in memory at a time."""
    config = json.loads((folder / "config.json").read_bytes())
    if config["model_type"] != family.architecture:
        raise ValueError(f"its architecture is {config['model_type']}, not {family.architecture}")
    tensors = [tensor for shard in shards for tensor in _tensors(folder / shard)]
    writer = gguf.GGUFWriter(target, family.architecture)
    _describe_network(writer, config, family)
    _describe_tokenizer(writer, config, json.loads((folder / "tokenizer.json").read_bytes()), family)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for tensor in tensors:
        kind = _quantisation(tensor, family)
        shape = gguf.quant_shape_to_byte_shape(tensor.shape, kind)
        name = names[tensor.name.removesuffix(".weight")]
        writer.add_tensor_info(f"{name}.weight", shape, np.dtype(np.uint8), int(np.prod(shape)), raw_dtype=kind)

    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        # With disable=None the bar shows only on a terminal, as the download's does.
        for tensor in tqdm(tensors, desc=f"Converting to {family.quantisation}", unit="tensor", disable=None):
            weights = _in_llama_cpp_order(tensor, config)
            writer.write_tensor_data(gguf.quants.quantize(weights, _quantisation(tensor, family)))
    finally:
        writer.close()


def _quantisation(tensor: _Tensor, family: Family) -> GGMLQuantizationType:
    if len(tensor.shape) == 1:
        return GGMLQuantizationType.F32
    # The embeddings also score every next token, so rounding them costs the most.
    if tensor.name in ("model.embed_tokens.weight", "lm_head.weight"):
        return GGMLQuantizationType.Q8_0
    return GGMLQuantizationType[family.quantisation]


def _in_llama_cpp_order(tensor: _Tensor, config: dict[str, Any]) -> NDArray[np.float32]:
    """Rotary embeddings pair a head's two halves in the published weights, and neighbouring rows in llama.cpp."""
    heads_of = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    heads = heads_of.get(tensor.name.split(".")[-2])
    if heads is None:
        return tensor.read()
    return tensor.read().reshape(heads, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)


def _describe_network(writer: gguf.GGUFWriter, config: dict[str, Any], family: Family) -> None:
    writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{family.quantisation}"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_sampling_temp(family.temperature)
    if family.architecture == "granite":
        writer.add_attention_scale(config["attention_multiplier"])
        writer.add_embedding_scale(config["embedding_multiplier"])
        writer.add_residual_scale(config["residual_multiplier"])
        writer.add_logit_scale(config["logits_scaling"])


def _describe_tokenizer(
    writer: gguf.GGUFWriter, config: dict[str, Any], tokenizer: dict[str, Any], family: Family
) -> None:
    added = tokenizer["added_tokens"]
    ids = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in added}
    tokens = sorted(ids, key=ids.get)
    special = {token["content"] for token in added if token["special"]}
    merges = [merge if isinstance(merge, str) else " ".join(merge) for merge in tokenizer["model"]["merges"]]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(family.pre_tokenizer)
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges(merges)
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(family.chat_template())


def _tensors(path: Path) -> list[_Tensor]:
    with path.open("rb") as file:
        header_size = int.from_bytes(file.read(8), "little")
        if header_size > path.stat().st_size:
            raise ValueError(f"{path.name} is not a safetensors file")
        header = json.loads(file.read(header_size))
        start = file.tell()
    header.pop("__metadata__", None)
    for name, entry in header.items():
        if entry["dtype"] != "BF16":
            raise ValueError(f"{name} is {entry['dtype']}, and only BF16 can be converted")
    return [_Tensor(name, tuple(at["shape"]), path, start + at["data_offsets"][0]) for name, at in header.items()]
