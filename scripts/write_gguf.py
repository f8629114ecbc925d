"""Converts SmolLM3's Hugging Face folder into a GGUF file, quantised to Q4_0.

Ollama 0.24 runs this architecture, but cannot import it. Usage: write_gguf.py FOLDER OUTPUT
"""

import json
import sys
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  # gives NumPy bfloat16, in which the weights are stored
import numpy as np
from safetensors import safe_open

ARCHITECTURE = gguf.MODEL_ARCH.SMOLLM3
PRE_TOKENIZER = "smaug-bpe"  # llama.cpp's name for the way this model splits text before it is tokenised


def add_settings(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    """Writes the sizes and constants of the network."""
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q4_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])


def add_tokenizer(writer: gguf.GGUFWriter, folder: Path) -> None:
    """Writes the tokens, their merges and the ids of the special ones."""
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    tokens = {number: (text, gguf.TokenType.NORMAL) for text, number in tokenizer["model"]["vocab"].items()}
    for added in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]] = (added["content"], kind)
    in_order = [tokens[number] for number in range(len(tokens))]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(PRE_TOKENIZER)
    writer.add_token_list([text for text, _ in in_order])
    writer.add_token_types([kind for _, kind in in_order])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)


def interleave_halves(weights: np.ndarray, heads: int) -> np.ndarray:
    """Reorders each head's rows: Transformers rotates row i with row i + half, and llama.cpp rotates neighbours."""
    rows, columns = weights.shape
    return weights.reshape(heads, 2, -1, columns).swapaxes(1, 2).reshape(rows, columns)


def add_tensor(writer: gguf.GGUFWriter, name: str, weights: np.ndarray, config: dict[str, Any]) -> None:
    """Quantises one tensor and writes it."""
    if name.endswith("attn_q.weight"):
        weights = interleave_halves(weights, config["num_attention_heads"])
    elif name.endswith("attn_k.weight"):
        weights = interleave_halves(weights, config["num_key_value_heads"])

    if weights.ndim == 1:
        kind = gguf.GGMLQuantizationType.F32
    elif name == "token_embd.weight":  # it is also the output layer, which suffers most from rounding
        kind = gguf.GGMLQuantizationType.Q8_0
    else:
        kind = gguf.GGMLQuantizationType.Q4_0
    writer.add_tensor(name, gguf.quantize(weights.astype(np.float32), kind), raw_dtype=kind)


def convert(folder: Path, output: Path) -> None:
    """Writes the model in `folder` to `output`."""
    config = json.loads((folder / "config.json").read_bytes())
    writer = gguf.GGUFWriter(output, gguf.MODEL_ARCH_NAMES[ARCHITECTURE])
    add_settings(writer, config)
    add_tokenizer(writer, folder)

    names = gguf.get_tensor_name_map(ARCHITECTURE, config["num_hidden_layers"])
    for path in sorted(folder.glob("*.safetensors")):
        with safe_open(path, framework="numpy") as file:
            for stored_name in file.offset_keys():
                name = names.get_name(stored_name, try_suffixes=[".weight"])
                add_tensor(writer, name, file.get_tensor(stored_name), config)

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    convert(Path(sys.argv[1]), Path(sys.argv[2]))
