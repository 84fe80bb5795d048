"""GPT-2's weights, in a folder as Hugging Face publishes it: reading them, and making some up."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np

Config = dict[str, Any]
FULL = {"vocab_size": 50257, "n_positions": 1024, "n_embd": 768, "n_head": 12, "n_layer": 12}


def write_random_model(folder: Path, config: Config, spread: float = 0.3, prefix: str = "") -> None:
    e, random = config["n_embd"], np.random.default_rng(1)
    shapes: dict[str, tuple[int, ...]] = {
        "wte.weight": (config["vocab_size"], e),
        "wpe.weight": (config["n_positions"], e),
    }
    parts: dict[str, tuple[int, ...]] = {
        "ln_1": (e,),
        "attn.c_attn": (e, 3 * e),
        "attn.c_proj": (e, e),
    }
    parts |= {"ln_2": (e,), "mlp.c_fc": (e, 4 * e), "mlp.c_proj": (4 * e, e)}
    layers = {f"h.{i}.{part}": parts[part] for i in range(config["n_layer"]) for part in parts}
    for name, shape in {**layers, "ln_f": (e,)}.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    header, chunks, size = {}, [], 0
    for name, shape in shapes.items():
        is_gain = "ln_" in name and name.endswith("weight")
        chunks.append((is_gain + spread * random.standard_normal(shape, "f4")).tobytes())
        ends = [size, size := size + len(chunks[-1])]
        header[prefix + name] = {"dtype": "F32", "shape": shape, "data_offsets": ends}
    text = json.dumps(header).encode()
    with open(folder / "model.safetensors", "wb") as file:
        file.writelines([len(text).to_bytes(8, "little"), text, *chunks])
    (folder / "config.json").write_text(json.dumps({**config, "layer_norm_epsilon": 1e-5}))


def read_model(folder: Path) -> tuple[Config, dict[str, Any]]:
    data = np.memmap(folder / "model.safetensors", mode="r")
    start = 8 + int.from_bytes(data[:8].tobytes(), "little")
    header = json.loads(data[8:start].tobytes())
    header.pop("__metadata__", None)
    weights = {
        name.removeprefix("transformer."): np.ndarray(
            entry["shape"], "<f4", data, start + entry["data_offsets"][0]
        )
        for name, entry in header.items()
    }
    return json.loads((folder / "config.json").read_text()), weights
