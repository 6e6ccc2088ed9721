"""Times your own graph, export or ONNX model in mlxrun and in the frameworks that this Python has.

Other options, such as --random-inputs and --threads, go to mlxrun. Each peer gets the inputs that mlxrun used, in a
process of its own, and its time counts only if its outputs agree.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import asdict
from importlib import util
from pathlib import Path

from bench.beside.task import LIBRARIES, Task
from bench.suite import FOLDER
from bench.trial import KEEP_FREED_MEMORY

# The peers that read each kind of file by themselves.
READERS = {".onnx": ["onnxruntime"], ".mlxfn": ["mlx"], ".json": []}
TEXT_READERS = ["torch_eager", "torch_compile", "jax", "mlx"]


def parse_options() -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(prog="python3 -m bench.beside", description=__doc__, allow_abbrev=False)
    parser.add_argument("graph", type=Path)
    parser.add_argument("--mlxrun", default=str(FOLDER.parent / "build/mlxrun"))
    parser.add_argument("-d", "--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE")
    parser.add_argument(
        "-i", "--input", action="append", default=[], help="by default GRAPH.inputs.safetensors"
    )
    parser.add_argument("--peer", action="append", choices=list(LIBRARIES), help="only these")
    for library in ["torch", "jax", "mlx"]:
        parser.add_argument(
            f"--{library}", type=Path, metavar="FILE.py", help="time its forward(inputs) in the graph's place"
        )
    return parser.parse_known_args()


def choose_peers(options: argparse.Namespace) -> list[str]:
    readers = READERS.get(options.graph.suffix, TEXT_READERS)
    able = [peer for peer, library in LIBRARIES.items() if peer in readers or getattr(options, library, None)]
    if unable := [peer for peer in options.peer or [] if peer not in able]:
        sys.exit(f"bench: error: {unable[0]} cannot read '{options.graph}'")
    peers: list[str] = options.peer or [
        peer for peer in able if util.find_spec(LIBRARIES[peer]) and (peer, options.device) != ("mlx", "cuda")
    ]
    if not peers:
        sys.exit(f"bench: error: this Python has no peer for '{options.graph}'; see --help")
    return peers


def given_inputs(options: argparse.Namespace) -> list[str]:
    """mlxrun leaves the file beside a graph alone once it is asked to save the inputs."""
    own = options.graph.with_suffix(".inputs.safetensors")
    return options.input or ([str(own)] if own.exists() and not options.set else [])


def time_peer(task: Task) -> float | str:
    """Milliseconds, or why there are none."""
    path = os.pathsep.join(filter(None, [str(FOLDER.parent), os.environ.get("PYTHONPATH")]))
    done = subprocess.run(
        [sys.executable, "-m", "bench.beside.worker", json.dumps(asdict(task))],
        env=os.environ | KEEP_FREED_MEMORY | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode == 0:
        return float(done.stdout.splitlines()[-1])
    return (done.stderr.strip().splitlines() or [f"status {done.returncode}"])[-1]


def main() -> int:
    options, others = parse_options()
    peers = choose_peers(options)
    with tempfile.TemporaryDirectory() as scratch:
        inputs, outputs = f"{scratch}/inputs.safetensors", f"{scratch}/outputs.safetensors"
        command = [options.mlxrun, options.graph, f"--device={options.device}", "--bench", "--report=-"]
        command += [*(f"--set={pair}" for pair in options.set), *others]
        command += [f"--input={given}" for given in given_inputs(options)]
        command += [f"--save-inputs={inputs}", f"--output={outputs}"]
        done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
        if done.returncode != 0:
            return done.returncode
        report = json.loads(done.stdout)
        ours = report["bench"]["median_ms"]
        print(f"{'':14} {'median':>12} {'ratio':>7}\n{'mlxrun':14} {ours:9.4g} ms {1:7.2f}", flush=True)
        failures = 0
        for peer in peers:
            script = getattr(options, LIBRARIES[peer], None)
            task = Task(
                peer,
                options.device,
                report["hardware"]["threads"],
                str(options.graph),
                script and str(script),
                options.set,
                inputs,
                outputs,
                list(report["output_shapes"]),
            )
            result = time_peer(task)
            failures += isinstance(result, str)
            figures = (
                f"failed: {result}" if isinstance(result, str) else f"{result:9.4g} ms {result / ours:7.2f}"
            )
            print(f"{peer:14} {figures}", flush=True)
    return 1 if failures else 0


sys.exit(main())
