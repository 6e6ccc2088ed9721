"""Looks in compiled kernels for writes to registers that a wgmma may still be reading.

The compiler does not always prevent them, and the simulated device cannot show them. It needs no GPU.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PRODUCTS = [
    ["kind=16-bit", "K=8193", "M=256"],
    ["kind=experts", "N=4096", "K=2049", "M=4096"],
    ["kind=4-bit", "M=4096"],
    ["kind=q4_k", "M=64"],
]
ATTENTION = ["attention_prefill", "attention_capped", "attention_grad"]
WRITES_NO_REGISTER = ("ST", "R2UR", "WARPSYNC", "ISETP", "FSETP", "BAR", "RED", "NANOSLEEP")


def parse(listing):
    """Each instruction with whether it has a predicate, and the places of the labels."""
    instructions, labels = [], {}
    for line in listing.splitlines():
        if label := re.match(r"(\.L_x_\d+):", line):
            labels[label[1]] = len(instructions)
        elif found := re.search(r"/\*[0-9a-f]{4,}\*/\s+(@!?U?P\w )?(.*?) ?;", line):
            instructions.append((found[2], bool(found[1])))
    return instructions, labels


def registers(first, count):
    return frozenset(range(int(first), int(first) + count))


def written(text):
    found = re.match(r"(\S+) (?:P\w, )?R(\d+)", text)
    if not found or text.startswith(WRITES_NO_REGISTER):
        return frozenset()
    return registers(found[2], 4 if ".128" in found[1] else 2 if re.search(r"\.64|WIDE", found[1]) else 1)


def races(listing):
    """Follows every path, with the operands of the committed groups in flight and of the open one."""
    instructions, labels = parse(listing)
    pending, seen, found = [(0, (), frozenset())], set(), set()
    while pending:
        state = at, groups, operands = pending.pop()
        if state in seen or at == len(instructions):
            continue
        seen.add(state)
        text, is_conditional = instructions[at]
        if "GMMA" in text:
            if operand := re.match(r"\S+ R\d+, R(\d+), gdesc", text):
                operands |= registers(operand[1], 4)
            if "gsb0" in text:
                groups, operands = (*groups, operands)[-4:], frozenset()
        elif text.startswith("WARPGROUP.DEPBAR"):
            groups = groups[max(len(groups) - int(text.split(",")[-1], 16), 0) :]
        elif text.startswith("BRA"):
            pending.append((labels[re.search(r"\.L_x_\d+", text)[0]], groups, operands))
        elif written(text) & operands.union(*groups):
            found.add(text)
        if is_conditional or "," in text or not text.startswith(("BRA", "EXIT")):
            pending.append((at + 1, groups, operands))
    return sorted(found)


def check(options, graph, params, tactic):
    """How many of a graph's kernels give wgmma an operand in registers, and the races in them."""
    with tempfile.TemporaryDirectory() as cache:
        words = [graph, *(f"--set={param}" for param in params), "--device=cuda", "--arch=sm_90", "--dry-run"]
        environment = os.environ | ({"MLXRUN_CUDA_TACTIC": tactic} if tactic else {})
        command = [options.mlxrun, *words, f"--cache-dir={cache}"]
        subprocess.run(command, env=environment, check=True, stderr=subprocess.DEVNULL)
        count, found = 0, []
        for path in list(Path(cache, "cuda").iterdir()):
            stored = path.read_bytes()
            if (start := stored.find(b"\x7fELF")) < 0:
                continue
            path.write_bytes(stored[start:])
            listing = subprocess.check_output([options.nvdisasm, "-c", path], text=True)
            count += bool(re.search(r"GMMA\S+ R\d+, R\d", listing))
            found += races(listing)
    if found:
        print(graph.name, *params, tactic, f"has {len(found)} races, the first in: {found[0]}")
    return count, len(found)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mlxrun", default=ROOT / "build/mlxrun")
    parser.add_argument("--nvdisasm", default="nvdisasm")
    parser.add_argument("--seeds", type=int, default=3, help="tactics to choose by chance for each product")
    options = parser.parse_args()
    tactics = ["", *(f"wgmma registers=1 seed={seed}" for seed in range(options.seeds))]
    jobs = [(ROOT / "bench/cliffs.mlxg", params, tactic) for params in PRODUCTS for tactic in tactics]
    jobs += [(ROOT / f"bench/graphs/{name}.mlxg", [], "") for name in ATTENTION]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        counts, found = zip(*pool.map(lambda job: check(options, *job), jobs), strict=True)
    print(f"{sum(found)} races in {sum(counts)} kernels")
    return 1 if sum(found) or not all(counts) else 0


if __name__ == "__main__":
    sys.exit(main())
