#pragma once

#include <Python.h>

namespace jitstash::python {

/// Returns the functions of jitstash._memory that reach the shared chunks.
PyMethodDef* chunk_functions();

} // namespace jitstash::python
