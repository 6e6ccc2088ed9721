"""Starts mlxrun and the peers on one graph, each in a process of its own."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bench.suite import FOLDER, MLXRUN, BenchError, Graph, Runner

# Evaluations that are thrown away, and that are timed.
RUN_COUNTS = {"cpu": (2, 7), "cuda": (10, 100)}

# MLX keeps its compiled kernels under TMPDIR.
CACHE_VARIABLES = [
    "MLXRUN_CACHE",
    "TORCHINDUCTOR_CACHE_DIR",
    "TRITON_CACHE_DIR",
    "JAX_COMPILATION_CACHE_DIR",
    "TMPDIR",
]

# mlxrun allocates once. These make glibc keep what a peer frees, so that it too runs without page faults.
KEEP_FREED_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(2**40), "MALLOC_MMAP_MAX_": "0", "MALLOC_ARENA_MAX": "1"}


# Peers compile side by side on one GPU, so none may take all its memory or all the cores.
SHARE_THE_MACHINE = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "TORCHINDUCTOR_COMPILE_THREADS": "1"}


def failure(status: int, messages: str) -> BenchError:
    return BenchError("\n  ".join([f"status {status}", *messages.strip().splitlines()[-5:]]))


class PeerProcess:
    """A peer that compiles at once, and is timed when its turn comes."""

    def __init__(self, command: list[str], environment: dict[str, str], log: Path) -> None:
        self.log = log
        with log.open("w") as errors:
            pipe = subprocess.PIPE
            self.process = subprocess.Popen(
                command, cwd=FOLDER.parent, env=environment, stdin=pipe, stdout=pipe, stderr=errors, text=True
            )

    def wait_until_ready(self) -> None:
        """Or until it fails."""
        assert self.process.stdout
        while self.process.stdout.readline() not in ("ready\n", ""):
            pass

    def ms(self) -> float:
        """Its time for one evaluation, if its outputs agree with mlxrun's."""
        output, _ = self.process.communicate("\n")
        if self.process.returncode:
            raise failure(self.process.returncode, self.log.read_text())
        return float(output.splitlines()[-1])


@dataclass
class Trial:
    mlxrun: Path
    device: str
    graph: Graph
    sizes: dict[str, object]
    scratch: Path
    peers: dict[Runner, PeerProcess] = field(default_factory=dict)

    def report(self, runner: Runner, *options: str) -> dict[str, Any]:
        """mlxrun's report of a timed run."""
        warmup, runs = RUN_COUNTS[self.device]
        timing = [f"--warmup={warmup}", f"--bench={runs}", "--report=-", *["--tune"] * runner.is_tuned]
        report: dict[str, Any] = json.loads(self._run(runner.name, self._mlxrun_command(*timing, *options)))
        return report

    def prepare(self, peers: list[Runner]) -> None:
        """Compiles for mlxrun and the peers, and leaves these waiting for their turns."""
        self._run(MLXRUN.name, self._mlxrun_command("--dry-run"))
        variables = KEEP_FREED_MEMORY | (SHARE_THE_MACHINE if self.device == "cuda" else {})
        for peer in peers:
            command = [*self._peer_command(peer), f"--time-and-expect={self._tensor_files[1]}"]
            log = self.scratch / f"{peer.name}.log"
            self.peers[peer] = PeerProcess(command, self._environment(peer.name) | variables, log)
        for process in self.peers.values():
            process.wait_until_ready()

    def first_result_ms(self, runner: Runner) -> float:
        """The life of a process that reads the inputs and evaluates once. A second call finds its caches warm."""
        if runner.is_peer:
            command = self._peer_command(runner)
        else:
            command = self._mlxrun_command(f"--input={self._tensor_files[0]}", "--format=none")
        start = time.perf_counter()
        self._run(f"first-{runner.name}", command)
        return (time.perf_counter() - start) * 1e3

    @property
    def _tensor_files(self) -> tuple[Path, Path]:
        """The inputs that mlxrun draws, and its outputs for them."""
        inputs, outputs = self.scratch / "inputs.safetensors", self.scratch / "outputs.safetensors"
        if not outputs.exists():
            self._run(MLXRUN.name, self._mlxrun_command(f"--save-inputs={inputs}", f"--output={outputs}"))
        return inputs, outputs

    def _mlxrun_command(self, *options: str) -> list[str]:
        sizes = [f"--set={name}={value}" for name, value in self.sizes.items()]
        return [str(self.mlxrun), str(self.graph.path), f"--device={self.device}", *sizes, *options]

    def _peer_command(self, peer: Runner) -> list[str]:
        job = [
            peer.name,
            self.device,
            self.graph.name,
            json.dumps(self.sizes),
            str(self._tensor_files[0]),
        ]
        return [sys.executable, "-m", "bench.peers", *job]

    def _environment(self, cache_name: str) -> dict[str, str]:
        cache = self.scratch / cache_name
        cache.mkdir(mode=0o700, exist_ok=True)
        return os.environ | dict.fromkeys(CACHE_VARIABLES, str(cache))

    def _run(self, cache_name: str, command: list[str]) -> str:
        environment = self._environment(cache_name)
        done = subprocess.run(
            command, cwd=FOLDER.parent, env=environment, capture_output=True, text=True, check=False
        )
        if done.returncode != 0:
            raise failure(done.returncode, done.stderr)
        return done.stdout
