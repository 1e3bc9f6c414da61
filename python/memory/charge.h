#pragma once

#include <Python.h>

#include <cstdint>

namespace jitstash::python {

/// In place of a size, with an exception set. Returning std::optional took a third of a set's time.
constexpr std::uint64_t k_failed = UINT64_MAX;

/// Call it once. False, with an exception set, on failure.
bool prepare_charges();

/// What an entry counts against the limits. `getsizeof` may be null.
/// It can run any Python code.
std::uint64_t charge_for(PyObject* key, PyObject* value, PyObject* getsizeof);

/// A number of bytes from Python, capped at sys.maxsize. `role` is for the error.
std::uint64_t to_byte_count(PyObject* number, const char* role);

} // namespace jitstash::python
