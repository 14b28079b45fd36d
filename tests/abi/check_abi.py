#!/usr/bin/env python3
"""Compares src/abi with NVIDIA's headers: check_abi.py COMPILER SOURCE_FOLDER HEADER_FOLDER.

One probe program prints every constant, size, offset and parameter width that we declare. It is
built once with our declarations and once with theirs, and the two must print the same.
"""

import fnmatch
import pathlib
import re
import subprocess
import sys
import tempfile

OURS = '#include "abi/tables.h"\n'
THEIRS = "#include <cuda.h>\n#include <nvml.h>\n"
# With these the headers declare every version of each call under its exported name.
EVERY_VERSION = ["-D__CUDA_API_VERSION_INTERNAL", "-DNVML_NO_UNVERSIONED_FUNC_DEFS"]
LOOKS_COSTLY = re.compile(
    "Alloc|Create|Launch|Load|Instantiate|Memcpy|Memset|Import|Map|Upload|Retain|Decompress"
    "|Prefetch|Open|Limit|ExecUpdate"
)
PROBE = """
#include <cstddef>
#include <cstdio>
#include <type_traits>
template <typename T> void describe() {
  std::printf(" %c%zu", std::is_pointer_v<T> ? 'p' : std::is_class_v<T> ? 's' : 'n', sizeof(T));
}
template <typename Status, typename... Args> void call(const char* name, Status (**)(Args...)) {
  std::printf("%s", name);
  (describe<Args>(), ...);
  std::puts("");
}
#define CALL(name) call(#name, static_cast<decltype(&name)*>(nullptr));
#define NUMBER(value) std::printf("%s %lld\\n", #value, (long long)(value));
"""


def output(command, text=None):
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(done.stderr[-4000:])
    return done.stdout


def facts_in(declarations):
    for constant in re.findall(r"^  (\w+) = ", declarations, re.MULTILINE):
        yield f"NUMBER({constant})"
    for name, body in re.findall(
        r"^struct (\w+)[^{;]*\{(.*?)\};", declarations, re.MULTILINE | re.DOTALL
    ):
        yield f"NUMBER(sizeof({name}))"
        for field in re.findall(r"(\w+)(?:\[\d+\])?;", body):
            if not field.startswith("unused"):
                yield f"NUMBER(offsetof({name}, {field}))"


def main(compiler, source, headers):
    abi = pathlib.Path(source) / "abi"
    compile_text = [compiler, "-std=c++20", "-w", "-I", source, "-I", headers, *EVERY_VERSION]
    compile_text += ["-x", "c++", "-"]

    def rows(table):
        text = f"{OURS}#define ROW(name, ...) name\nROWS {table}(ROW)"
        return output([*compile_text, "-E", "-P"], text).split("ROWS")[-1].split()

    def probe(includes, lines):
        with tempfile.TemporaryDirectory() as folder:
            text = includes + PROBE + "int main() {\n" + "\n".join(lines) + "\n}"
            output([*compile_text, "-o", f"{folder}/probe"], text)
            return output([f"{folder}/probe"]).splitlines()

    calls = rows("TRANCHE_CUDA_CALLS") + rows("TRANCHE_NVML_CALLS")
    lines = [f"CALL({name})" for name in calls]
    lines += facts_in((abi / "cuda_types.h").read_text() + (abi / "nvml_calls.h").read_text())
    faults = [
        f"we declare '{ours}', NVIDIA '{theirs}'"
        for ours, theirs in zip(probe(OURS, lines), probe(THEIRS, lines), strict=True)
        if ours != theirs
    ]

    declared = re.findall(r"CUresult\s+(cu\w+)\s*\(", output([*compile_text, "-E", "-P"], THEIRS))
    passed = re.findall(r"^cu\S+", (abi / "passed_calls.txt").read_text(), re.MULTILINE)
    for name in sorted(set(declared) - set(rows("TRANCHE_CUDA_HOOKED"))):
        plain = re.sub("_pt(sz|ds)$", "", name)
        if LOOKS_COSTLY.search(name) and not any(fnmatch.fnmatchcase(plain, p) for p in passed):
            faults.append(f"{name} is neither hooked nor in passed_calls.txt")

    print(*faults, f"{len(lines)} declarations compared, {len(faults)} faults", sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
