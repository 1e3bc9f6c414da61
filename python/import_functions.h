#pragma once

#include <Python.h>

namespace jitstash {

/// Returns the functions of jitstash._core that serve Python's imports, and an empty one.
PyMethodDef* import_functions();

} // namespace jitstash
