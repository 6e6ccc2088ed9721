"""Writes the files in this folder with MLX, NumPy and gguf, and beside each what they compute from it.

Run it once for each MLX release to keep. The tests only read the files.
"""

import io
import json
import zipfile
from pathlib import Path
from typing import Any

import gguf
import mlx.core as mx
import numpy as np

FOLDER = Path(__file__).parent
QUANTIZED = ["Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "IQ4_NL", "Q4_K", "Q5_K", "Q6_K"]
QUANTIZED += ["Q2_K", "Q3_K", "IQ4_XS"]


def write_expected(name: str, outputs: dict[str, Any]) -> None:
    arrays = {key: np.array(value) for key, value in outputs.items()}
    records = {
        key: {"dtype": str(a.dtype), "shape": a.shape, "data": a.tolist()} for key, a in arrays.items()
    }
    (FOLDER / f"{name}.expected.json").write_text(json.dumps({"outputs": records}) + "\n")


def mixture(x: mx.array, *, ids: mx.array) -> list[mx.array]:
    updated = x * 1
    updated[:, ids] = -x[::-1, :2]
    updated[1, 1:] = 9
    return [
        updated,
        mx.grad(lambda a: (mx.take_along_axis(a, ids[:, None], 1) ** 2).sum())(x),
        mx.softmax(x @ x.T / 50, -1),
        mx.pad(ids, (1, 2), constant_values=7),
        mx.fft.irfft(mx.fft.rfft(x), 3),
        mx.random.uniform(shape=(3,), key=mx.random.key(5)),
    ]


def write_exports() -> None:
    x, ids = mx.arange(6.0).reshape(2, 3), mx.array([2, 0])
    name = f"mixture-{mx.__version__}"
    mx.export_function(str(FOLDER / f"{name}.mlxfn"), mixture, x, ids=ids)
    write_expected(name, {f"out{i}": y for i, y in enumerate(mixture(x, ids=ids))})

    shapeless = str(FOLDER / "shapeless.mlxfn")
    mx.export_function(shapeless, lambda a: (a @ mx.ones((3, 1))).mean(0), x, shapeless=True)
    with mx.exporter(str(FOLDER / "traces.mlxfn"), lambda a: a * a.size) as export:
        export(mx.zeros(2))
        export(mx.zeros(3))


def write_meanings() -> None:
    """Primitives whose meaning changed between releases."""

    def divisions(a: mx.array) -> list[mx.array]:
        b, x = mx.array([2, -2, 2, -2, 3]), a.astype(mx.float32)
        return [a // b, *mx.divmod(a, b), x // b, *mx.divmod(x, b)]

    a, name = mx.array([-7, 7, 7, -7, -6]), f"divisions-{mx.__version__}"
    mx.export_function(str(FOLDER / f"{name}.mlxfn"), divisions, a)
    write_expected(name, {f"out{i}": y for i, y in enumerate(divisions(a))})


def write_gguf() -> None:
    rng = np.random.default_rng(0)
    writer = gguf.GGUFWriter(FOLDER / "weights.gguf", "test")
    writer.add_int32("offset", -3)
    writer.add_array("tokens", ["a", "é"])
    plain = np.arange(6, dtype=np.float16).reshape(2, 3)
    writer.add_tensor("plain", plain)
    writer.add_tensor("iq1_s", np.zeros((1, 50), np.uint8), raw_dtype=gguf.GGMLQuantizationType.IQ1_S)
    expected: dict[str, Any] = {"plain": plain.astype(np.float32)}
    for name in QUANTIZED:
        kind = gguf.GGMLQuantizationType[name]
        # Without bit 6, no float16 scale is infinite or NaN.
        raw = rng.integers(0, 256, (2, gguf.GGML_QUANT_SIZES[kind][1]), np.uint8) & 0xBF
        writer.add_tensor(name.lower(), raw, raw_dtype=kind)
        expected[name.lower()] = gguf.dequantize(raw, kind)[:, ::11]
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    write_expected("weights", expected)


def write_split_gguf() -> None:
    writer = gguf.GGUFWriter(FOLDER / "split.gguf", "test", split_max_tensors=1)
    for i, name in enumerate("ab"):
        writer.add_tensor(name, np.full(2, i + 1, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_mixed_archive() -> None:
    others: dict[str, Any] = {"labels": ["cat"], "pickled": {"a": 1}, "records": np.zeros(1, [("a", "f4")])}
    np.savez(FOLDER / "mixed.npz", x=np.ones(2, np.float32), **others)


def write_archive() -> None:
    """One array in each of the forms that NumPy saves, deflated and zip64."""
    x = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    forms = {
        "version1": (x, 1),
        "version2": (x, 2),
        "version3": (x, 3),
        "fortran": (np.asfortranarray(x), 1),
        "größer": (np.asfortranarray(x.astype(">f4")), 1),
    }
    with zipfile.ZipFile(FOLDER / "forms.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, (array, version) in forms.items():
            member = io.BytesIO()
            np.lib.format.write_array(member, array, version=(version, 0))
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                file.write(member.getvalue())


if __name__ == "__main__":
    write_exports()
    write_meanings()
    write_gguf()
    write_split_gguf()
    write_mixed_archive()
    write_archive()
