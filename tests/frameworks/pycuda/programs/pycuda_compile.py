"""Compiles one kernel with PyCUDA, and prints how often nvcc compiled, and the cubin's hash."""

import hashlib
import json

from pycuda import compiler

calls, stock = [], compiler.call_capture_output
compiler.call_capture_output = lambda words, **more: calls.append(words) or stock(words, **more)
source = "#include <pycuda-complex.hpp>\n__global__ void twice(int* x) { *x *= 2; }"
cubin = compiler.compile(source, arch="sm_80", no_extern_c=True)
print(json.dumps([sum("--cubin" in words for words in calls), hashlib.md5(cubin).hexdigest()]))
