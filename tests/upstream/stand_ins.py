"""Simmer's test models and images, laid out where llama-server's suite looks for what it downloads."""

import shutil
from pathlib import Path

import gguf
import numpy as np
from PIL import Image

PUBLISHER = "ggml-org-dev"
# Each repo's files, and the test model that stands in for each.
REPOS = {
    "stories260K": {"stories260K.gguf": "dense"},
    "test-model-stories260K": {"stories260K-F32.gguf": "dense"},
    "test-model-stories260K-infill": {"stories260K-infill-F32.gguf": "dense"},
    "stories15M_MOE": {"stories15M_MOE-F16.gguf": "dense"},
    "bert-bge-small-GGUF": {"ggml-model-f16.gguf": "embedding"},
    "jina-reranker-v1-tiny-en-GGUF": {"ggml-model-f16.gguf": "reranker"},
    "tinygemma3-GGUF": {"tinygemma3-Q8_0.gguf": "swa", "mmproj-tinygemma3-Q8_0.gguf": "projector"},
}
# The suite's images, and the colour that fills each stand-in.
IMAGES = {"11_truck.png": (200, 30, 30), "91_cat.png": (30, 30, 200)}
SERVER_VARIABLES = {
    "LLAMA_ARG_THREADS": "1",
    # llama-server's default. Under Simmer's, a draft model with random weights is never sure enough to draft.
    "LLAMA_ARG_SPEC_DRAFT_P_MIN": "0",
}
# These make three ordinary tokens those for filling in the middle.
INFILL_OVERRIDES = ",".join(
    f"tokenizer.ggml.fim_{part}_token_id=int:{300 + i}" for i, part in enumerate(["pre", "suf", "mid"])
)


def model_files(models: Path) -> list[Path]:
    return sorted({models / f"{name}.gguf" for files in REPOS.values() for name in files.values()})


def fill(downloads: Path, models: Path) -> None:
    """Make the suite's folder of downloads, which is also the servers' cache of Hugging Face."""
    commit = "0" * 40
    for repo, files in REPOS.items():
        folder = downloads / f"models--{PUBLISHER}--{repo}"
        (folder / "refs").mkdir(parents=True)
        (folder / "refs/main").write_text(commit)
        (folder / "snapshots" / commit).mkdir(parents=True)
        for name, model in files.items():
            # A copy, since a server may delete what is in its cache.
            shutil.copyfile(models / f"{model}.gguf", folder / "snapshots" / commit / name)
    for name, colour in IMAGES.items():
        Image.new("RGB", (32, 32), colour).save(downloads / name)
    shutil.copyfile(models / "dense.gguf", downloads / "stories15M-q4_0.gguf")
    write_lora(downloads / "moe_shakespeare15M.gguf", models / "dense.gguf")


def write_lora(path: Path, model: Path) -> None:
    rank, random = 4, np.random.default_rng(1)
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_type("adapter")
    writer.add_string("adapter.type", "lora")
    for tensor in gguf.GGUFReader(model).tensors:
        if tensor.name.endswith("ffn_down.weight"):
            rows, columns = tensor.data.shape
            for half, shape in {"a": (rank, columns), "b": (rows, rank)}.items():
                writer.add_tensor(f"{tensor.name}.lora_{half}", random.normal(0, 1 / 3, shape).astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
