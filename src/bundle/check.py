"""Repeats the checks that failed in the original run, on what run.sh left.

Each folder has stdout.log, stderr.log and files/. This exits 1 if a check fails, and 2 if one
cannot be judged. It needs only Python's standard library.
"""

from __future__ import annotations

import argparse
import ast
import cmath
import collections
import io
import json
import re
import statistics
import struct
import subprocess
import sys
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

Check = Any
Folders = argparse.Namespace


class Failed(Exception):
    """The check fails, for this reason."""


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Failed(otherwise)


def require_within(value: float, bounds: dict[str, float | None], what: str) -> None:
    low, high = bounds.get("min"), bounds.get("max")
    require(low is None or value >= low, f"{what} is {value}, below {low}")
    require(high is None or value <= high, f"{what} is {value}, above {high}")


def files(folder: Path, patterns: list[str]) -> list[Path]:
    top = folder / "files"
    for pattern in patterns:
        found = [top / pattern] if (top / pattern).is_file() else sorted(top.glob(pattern))
        if pattern.endswith("**"):
            # Before Python 3.13, that matches only folders.
            found = sorted(top.glob(pattern + "/*"))
        # The run keeps no link.
        found = [path for path in found if path.is_file() and not path.is_symlink()]
        if found:
            return found
    raise Failed(f"the job did not write {patterns[0]} as a plain file")


# What the job printed


def printed(folder: Path) -> str:
    logs = [folder / "stdout.log", folder / "stderr.log"]
    text = "\n".join(log.read_text("utf-8", "replace") for log in logs if log.exists())
    return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", text)


def numbers(folder: Path, regex: str) -> list[float]:
    values = []
    for found in re.finditer(regex, printed(folder), re.MULTILINE):
        text = next((group for group in found.groups() if group is not None), "").strip()
        require(re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", text), f"`{text}` is not a number")
        values.append(float(text))
    require(values, f"`{regex}` is not in the output")
    return values


def check_output(check: Check, folders: Folders) -> None:
    text = printed(folders.job[0])
    for regex in check["matches"]:
        require(re.search(regex, text, re.MULTILINE), f"`{regex}` is not in the output")
    for regex in check["lacks"]:
        require(not re.search(regex, text, re.MULTILINE), f"`{regex}` is in the output")


def check_metric(check: Check, folders: Folders) -> None:
    for value in numbers(folders.job[0], check["regex"]):
        require_within(value, check, "the value")


def check_ratio(check: Check, folders: Folders) -> None:
    ours, baseline = (
        statistics.median(statistics.median(numbers(run, check["regex"])) for run in side)
        for side in (folders.job, folders.baseline)
    )
    require_within(ours / baseline, check, f"the ratio of {ours} to the baseline's {baseline}")


# The files that it wrote


def check_files(check: Check, folders: Folders) -> None:
    for patterns in check["paths"]:
        for path in files(folders.job[0], patterns):
            require(path.stat().st_size, f"{path.name} is empty")


# Tests. Each has a name, and one of these results. A greater one is worse.

PASSED, SKIPPED, FAILED = range(3)
GOOGLETEST_RESULTS = {"OK": PASSED, "SKIPPED": SKIPPED, "DISABLED": SKIPPED, "FAILED": FAILED}
CUT_BY_CTEST = "since it exceeds the threshold of"
RAN_NOTHING = re.compile(
    r"^(=+ )?(\d+ skipped(, \d+ (deselected|warnings?))*|no tests ran) in [\d.]+s|^No tests ran$"
    r"|^Running main\(\) from |^test cases: +\d+ \| +\d+ skipped$|\] 0 tests from ",
    re.MULTILINE,
)


def name_and_result(case: ElementTree.Element) -> tuple[str, int]:
    name = ".".join(filter(None, [case.get("classname"), case.get("name")]))
    if case.find("failure") is not None or case.find("error") is not None or case.get("status") == "fail":
        return name, FAILED
    is_skipped = case.find("skipped") is not None or case.get("status") in ("notrun", "disabled")
    return name, SKIPPED if is_skipped else PASSED


def printed_cases(output: str) -> list[tuple[str, int]]:
    """The GoogleTest cases in a program's output. One that began and never ended has failed."""
    results: dict[str, int] = {}
    running = None
    for tag, name in re.findall(r"\[ +(RUN|OK|SKIPPED|DISABLED|FAILED) +\] ([^\s,]+\.[^\s,]+)", output):
        running = name if tag == "RUN" else None
        results[name] = max(results.get(name, PASSED), GOOGLETEST_RESULTS.get(tag, PASSED))
    if running and CUT_BY_CTEST not in output and " ran. (" not in output.rpartition(running)[2]:
        results[running] = FAILED

    def in_summary(regex: str) -> int:
        return max(map(int, re.findall(regex, output)), default=0)

    # Under --gtest_brief, only the summary counts the cases that did not fail.
    passes = in_summary(r"\[  PASSED  \] (\d+) test")
    skips = in_summary(r"\[  SKIPPED \] (\d+) test") + in_summary(r"YOU HAVE (\d+) DISABLED")
    named = collections.Counter(results.values())
    return [*results.items(), *[("", PASSED)] * (passes - named[PASSED]), *[("", SKIPPED)] * (skips - named[SKIPPED])]


def reported_cases(folder: Path, output: str) -> list[tuple[str, int]]:
    """The cases in the report that GTEST_OUTPUT made a program write, for output that ctest cut."""
    first = re.search(r"\[ RUN +\] (\S+)", output)
    announced = re.search(r"\] Running (\d+) test", output)
    if not first or not announced:
        return []
    for out in (folder, folder / "sandbox/probegate/out"):
        for report in sorted(out.glob("test-reports/googletest/*.xml")):
            cases = [name_and_result(case) for case in ElementTree.parse(report).iter("testcase")]
            started = [name for name, _ in cases if "DISABLED_" not in name]
            if first[1] in started and len(started) == int(announced[1]):
                return cases
    return []


def tests_of(case: ElementTree.Element, folder: Path) -> list[tuple[str, int]]:
    """To ctest a program is one test. The run counted the GoogleTest cases inside it."""
    name, result = name_and_result(case)
    program = case.get("name")
    if case.get("classname") != program or case.get("status") not in ("run", "fail"):
        return [(name, result)]
    # ctest spells out the escape that starts a colour.
    output = re.sub(r"\[NON-XML-CHAR-0x1B\]\[[0-9;]*m", "", case.findtext("system-out", ""))
    is_cut = CUT_BY_CTEST in output
    cases = (reported_cases(folder, output) if is_cut else []) or printed_cases(output)
    if not cases:
        return [(name, SKIPPED if result == PASSED and not is_cut and RAN_NOTHING.search(output) else result)]
    tests = [(f"{program}.{own}", its_result) for own, its_result in cases]
    has_failed_case = any(its_result == FAILED for _, its_result in cases)
    # Under gtest_discover_tests, the one case has the name of ctest's test.
    is_the_case = len(cases) == 1 and "Note: Google Test filter = " in output
    if (result == FAILED and not has_failed_case) or (is_the_case and has_failed_case):
        tests.append((name, FAILED))
    return tests


def check_junit(check: Check, folders: Folders) -> None:
    counts: collections.Counter[int] = collections.Counter()
    for report in files(folders.job[0], check["path"]):
        try:
            cases = ElementTree.parse(report).iter("testcase")
        except ElementTree.ParseError as error:
            raise Failed(f"{report.name} is damaged: {error}") from error
        for case in cases:
            for name, result in tests_of(case, folders.job[0]):
                require(result != FAILED or name not in check["failed"], f"{name} failed")
                counts[result] += 1
    require_within(counts[PASSED], check["passed"], "the number of passed tests")
    require_within(counts[SKIPPED], check["skipped"], "the number of skipped tests")


# Arrays. A tensor is its type, its shape, whether it is in Fortran order, and its bytes.

# For each format of `struct`: numpy's name for that type, and that of safetensors.
TYPES = {
    "?": ("b1", "BOOL"),
    "b": ("i1", "I8"),
    "h": ("i2", "I16"),
    "i": ("i4", "I32"),
    "q": ("i8", "I64"),
    "B": ("u1", "U8"),
    "H": ("u2", "U16"),
    "I": ("u4", "U32"),
    "Q": ("u8", "U64"),
    "e": ("f2", "F16"),
    "f": ("f4", "F32"),
    "d": ("f8", "F64"),
    "ff": ("c8", "C64"),
    "dd": ("c16", "C128"),
}
FORMATS = {name: layout for layout, names in TYPES.items() for name in names}


def npy(data: bytes) -> tuple[str, list[int], bool, memoryview]:
    start = 10 if data[6] == 1 else 12
    end = start + int.from_bytes(data[8:start], "little")
    header = ast.literal_eval(data[start:end].decode())
    return header["descr"], list(header["shape"]), header["fortran_order"], memoryview(data)[end:]


def tensors(path: Path) -> dict[str, tuple[str, list[int], bool, memoryview]]:
    data = path.read_bytes()
    if data.startswith(b"\x93NUMPY"):
        return {path.name: npy(data)}
    if data[8:9] != b"{":
        with zipfile.ZipFile(path) as archive:
            return {name: npy(archive.read(name)) for name in archive.namelist()}
    start = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:start])
    header.pop("__metadata__", None)
    body = memoryview(data)[start:]
    return {
        name: ("<" + it["dtype"], it["shape"], False, body[slice(*it["data_offsets"])]) for name, it in header.items()
    }


def elements(dtype: str, data: memoryview) -> Iterator[Any]:
    if dtype in ("<BF16", "<V2"):
        return (struct.unpack("<f", b"\0\0" + half)[0] for (half,) in struct.iter_unpack("2s", data))
    layout = (">" if dtype[0] == ">" else "<") + FORMATS[dtype[1:]]
    return (complex(*parts) if len(parts) == 2 else parts[0] for parts in struct.iter_unpack(layout, data))


def check_array(check: Check, folders: Folders) -> None:
    ours, baseline = (tensors(files(side[0], check["path"])[0]) for side in (folders.job, folders.baseline))
    require(ours.keys() == baseline.keys(), "its tensors have other names than the baseline's")
    for name, (dtype, shape, order, data) in ours.items():
        other_dtype, other_shape, other_order, other_data = baseline[name]
        require((dtype[1:], shape) == (other_dtype[1:], other_shape), f"{name} has another type or shape")
        if order != other_order:
            raise ValueError(f"{name} is saved in another memory order")
        if (dtype, data) == (other_dtype, other_data):
            continue
        for place, (a, b) in enumerate(zip(elements(dtype, data), elements(other_dtype, other_data))):
            if cmath.isfinite(a) and cmath.isfinite(b):
                is_close = abs(a - b) <= check["atol"] + check["rtol"] * abs(b)
            else:
                is_close = str(a) == str(b)
            require(is_close, f"element {place} of {name} is {a}, and the baseline's is {b}")


# Compiled GPU code

NOTE = re.compile(rb"\x07\0\0\0....\x20\0\0\0AMDGPU\0\0", re.DOTALL)
COMPRESSED = re.compile(rb"CCOB([\x02\x03])\0([\x00\x01])\0")
FIELDS = {
    "vgpr": [".vgpr_count"],
    "sgpr": [".sgpr_count"],
    "lds": [".group_segment_fixed_size"],
    "scratch": [".private_segment_fixed_size"],
    "spills": [".vgpr_spill_count", ".sgpr_spill_count"],
}


def msgpack(stream: io.BytesIO) -> Any:
    """Reads one value, of the types that a code object's metadata has."""
    tag = stream.read(1)[0]

    def number(first_tag: int, least_bytes: int = 1) -> int:
        return int.from_bytes(stream.read(least_bytes << (tag - first_tag)), "big")

    if tag < 0x80 or 0xCC <= tag <= 0xCF:
        return tag if tag < 0x80 else number(0xCC)
    if tag < 0x90 or tag in (0xDE, 0xDF):
        pairs = [(msgpack(stream), msgpack(stream)) for _ in range(tag & 15 if tag < 0x90 else number(0xDE, 2))]
        return dict(pairs)
    if tag < 0xA0 or tag in (0xDC, 0xDD):
        return [msgpack(stream) for _ in range(tag & 15 if tag < 0xA0 else number(0xDC, 2))]
    if tag < 0xC0 or 0xD9 <= tag <= 0xDB:
        return stream.read(tag & 31 if tag < 0xC0 else number(0xD9)).decode()
    return {0xC0: None, 0xC2: False, 0xC3: True}[tag]


def code_objects(data: bytes) -> Iterator[tuple[str, list[dict[str, Any]]]]:
    """The target and the kernels of each code object in a file."""
    if data.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(data)) as wheel:
            for name in wheel.namelist():
                yield from code_objects(wheel.read(name))
        return
    if data.startswith(b"KPAK") or b".rocm_kpack_ref" in data:
        raise ValueError("its GPU code is in kpack archives")
    plain_from = 0
    for found in COMPRESSED.finditer(data):
        yield from notes(data[plain_from : found.start()])
        width = 4 if found[1] == b"\x02" else 8
        plain_from = found.start() + int.from_bytes(data[found.end() : found.end() + width], "little")
        packed = data[found.end() + 2 * width + 8 : plain_from]
        yield from notes(zlib.decompress(packed) if found[2] == b"\0" else tool(["zstd", "-dc"], packed))
    yield from notes(data[plain_from:])


def notes(data: bytes) -> Iterator[tuple[str, list[dict[str, Any]]]]:
    for found in NOTE.finditer(data):
        size = int.from_bytes(found[0][4:8], "little")
        metadata = msgpack(io.BytesIO(data[found.end() : found.end() + size]))
        if metadata["amdhsa.kernels"]:
            yield metadata["amdhsa.target"].split("--")[-1], metadata["amdhsa.kernels"]


def tool(command: list[str], given: bytes) -> bytes:
    return subprocess.run(command, input=given, stdout=subprocess.PIPE, check=True).stdout


def fits(target: str, arch: str) -> bool:
    """Generic code is taken to fit any GPU, so that it never causes a false failure."""
    (processor, *features), (wanted, *asked) = target.split(":"), arch.split(":")
    conflicts = any(own[:-1] == other[:-1] and own != other for own in features for other in asked)
    return (processor == wanted or "generic" in processor) and not conflicts


def is_loaded_on_demand(path: Path) -> bool:
    """Whether the file is GPU code alone, and not a library or a program."""
    with path.open("rb") as file:
        head = file.read(20)
    return head.startswith((b"__CLANG_OFFLOAD", b"CCOB")) or (head[:4], head[18:]) == (b"\x7fELF", b"\xe0\0")


def check_code(check: Check, folders: Folders) -> None:
    # A program picks the code objects for its GPU, so one in a folder is enough.
    targets_by_folder: dict[str, set[str]] = collections.defaultdict(set)
    for patterns in check["files"]:
        found = {path: list(code_objects(path.read_bytes())) for path in files(folders.job[0], patterns)}
        require(any(found.values()), f"{patterns[0]} has no GPU code")
        for path, objects in found.items():
            counts = collections.Counter(target for target, _ in objects)
            if counts and is_loaded_on_demand(path):
                folder = str(path.parent.relative_to(folders.job[0] / "files"))
                targets_by_folder[re.sub(r"gfx[0-9a-f]+", "gfx*", folder)].update(counts)
                continue
            for arch in check["archs"]:
                fitting = sum(count for target, count in counts.items() if fits(target, arch))
                require(fitting >= max(counts.values(), default=0), f"{path.name} lacks code for {arch}")
    for folder, targets in targets_by_folder.items():
        for arch in check["archs"]:
            require(any(fits(target, arch) for target in targets), f"{folder}/ lacks code for {arch}")


def matches(regex: str | None, *spellings: str) -> bool:
    return regex is not None and any(re.search(regex, name) for name in spellings)


def check_kernels(check: Check, folders: Folders) -> None:
    paths = {path for patterns in check["files"] for path in files(folders.job[0], patterns)}
    objects = [found for path in sorted(paths) for found in code_objects(path.read_bytes())]
    for arch in check["archs"]:
        kernels = [kernel for target, own in objects if fits(target, arch) for kernel in own]
        names = tool(["c++filt"], "\n".join(it[".name"] for it in kernels).encode()).decode().splitlines()
        chosen = [
            (name, kernel)
            for name, kernel in zip(names, kernels)
            if matches(check["match"], name, kernel[".name"])
            and not matches(check.get("except"), name, kernel[".name"])
        ]
        require(chosen, f"no kernel matches `{check['match']}` for {arch}")
        for name, kernel in chosen:
            for key, fields in FIELDS.items():
                value = sum(kernel.get(field, 0) for field in fields)
                require_within(value, check.get(key) or {}, f"{key} of {name} on {arch}")


KINDS: dict[str, Callable[[Check, Folders], None]] = {
    "output": check_output,
    "metric": check_metric,
    "ratio": check_ratio,
    "files": check_files,
    "junit": check_junit,
    "array": check_array,
    "code": check_code,
    "kernels": check_kernels,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", type=Path)
    parser.add_argument("--job", type=Path, nargs="+", required=True)
    parser.add_argument("--baseline", type=Path, nargs="*")
    folders = parser.parse_args()
    # Python only warns of some patterns that it reads otherwise than the original run did.
    warnings.simplefilter("error", FutureWarning)
    statuses = set()
    for name, check in json.loads(folders.checks.read_text("utf-8")).items():
        try:
            KINDS[check["kind"]](check, folders)
        except Failed as failure:
            print(f"{name} fails: {failure}", file=sys.stderr)
            statuses.add(1)
        except Exception as error:  # noqa: BLE001, since a crash would exit 1 and pass for a failure
            print(f"{name} cannot be judged: {error!r}", file=sys.stderr)
            statuses.add(2)
    return min(statuses, default=0)


if __name__ == "__main__":
    sys.exit(main())
