#pragma once

#include <Python.h>

#include <cstdint>

namespace jitstash::python {

/// This stands for a size when an exception is set. It is cheaper to return than a std::optional.
constexpr std::uint64_t k_failed = UINT64_MAX;

/// Call it once. On failure it sets an exception and returns false.
bool prepare_charges();

/// Returns what an entry counts against the limits. `getsizeof` may be null.
/// It can run any Python code.
std::uint64_t charge_for(PyObject* key, PyObject* value, PyObject* getsizeof);

/// Converts a number of bytes from Python, capped at sys.maxsize. An error names it by `role`.
std::uint64_t to_byte_count(PyObject* number, const char* role);

} // namespace jitstash::python
