"""What one peer's process is asked to do."""

from dataclasses import dataclass

LIBRARIES = {
    "torch_eager": "torch",
    "torch_compile": "torch",
    "jax": "jax",
    "mlx": "mlx",
    "onnxruntime": "onnxruntime",
}


@dataclass
class Task:
    peer: str
    device: str
    threads: int
    graph: str
    script: str | None  # defines forward(inputs), which stands in for the graph
    settings: list[str]
    inputs: str  # the files that mlxrun wrote
    outputs: str
    output_names: list[str]
