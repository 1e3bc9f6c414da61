#pragma once

#include <Python.h>

#include "memory/budget.h"

namespace jitstash::python {

/// Holds entries that have left a cache, and drops them at the end of the scope, when all caches
/// are in order again, since dropping them can run any code.
struct Garbage : memory::Released {
  Garbage() = default;
  Garbage(const Garbage&) = delete;
  Garbage& operator=(const Garbage&) = delete;
  ~Garbage() { drop(); }

  void drop();
};

/// Returns the process's budget, which is made on first use. For a wrong setting it sets an
/// exception and returns null.
memory::Budget* open_budget();

/// Returns a new reference to the type _memory.Mapping.
PyObject* make_mapping_type();

} // namespace jitstash::python
