// jitstash/_sizes.py has the rules. This gives the same answers for the usual chunks, sooner.

#include "charge.h"

#include "reference.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <string_view>

namespace jitstash::python {
namespace {

constexpr std::uint64_t k_entry_bytes = 64;
constexpr std::uint64_t k_least_charge = 256;
constexpr std::uint64_t k_object_bytes = 32;
constexpr std::uint64_t k_array_bytes = 128;
constexpr std::uint64_t k_short = 64;
constexpr std::uint64_t k_most_bytes = std::numeric_limits<Py_ssize_t>::max();
constexpr Py_ssize_t k_longest_tuple = 16;
/// This stands for a size that the Python code must work out.
constexpr std::uint64_t k_no_shortcut = 0;

/// An ndarray starts like this in the ABI of NumPy 1 and 2. With its attributes instead, a set
/// misses the target of bench/memory_speed.py.
struct ArrayHead {
  PyObject head;
  char* data;
  int rank;
  Py_ssize_t* shape;
  Py_ssize_t* strides;
  PyObject* base;
  PyObject* dtype;
};

PyObject* g_held_bytes = nullptr;
PyTypeObject* g_ndarray = nullptr;
PyObject* g_plain_dtype = nullptr; // This is the latest that was seen to hold no objects.
std::uint64_t g_item_bytes = 0;    // This is the size of its items.

bool note_if_plain(PyObject* dtype) {
  const Reference has_objects(PyObject_GetAttrString(dtype, "hasobject"));
  const Reference bytes(has_objects.get() == Py_False ? PyObject_GetAttrString(dtype, "itemsize")
                                                      : nullptr);
  PyErr_Clear();
  if (!bytes) return false;
  const Reference previous(std::exchange(g_plain_dtype, Py_NewRef(dtype)));
  g_item_bytes = PyLong_AsSize_t(bytes.get());
  return true;
}

std::uint64_t size_of_array(PyObject* object) {
  const auto& array = *reinterpret_cast<const ArrayHead*>(object);
  if (array.dtype != g_plain_dtype && !note_if_plain(array.dtype)) return k_no_shortcut;
  if (array.base == nullptr) {
    std::uint64_t bytes = g_item_bytes;
    for (int axis = 0; axis < array.rank; ++axis)
      bytes *= static_cast<std::uint64_t>(array.shape[axis]);
    return k_array_bytes + bytes;
  }
  if (PyBytes_CheckExact(array.base)) {
    return k_array_bytes + k_object_bytes + static_cast<std::uint64_t>(Py_SIZE(array.base));
  }
  const std::uint64_t held =
      Py_TYPE(array.base) == g_ndarray ? size_of_array(array.base) : k_no_shortcut;
  return held != k_no_shortcut ? k_array_bytes + held : k_no_shortcut;
}

__attribute__((always_inline)) inline std::uint64_t size_of_leaf(PyObject* object) {
  if (PyBytes_CheckExact(object))
    return k_object_bytes + static_cast<std::uint64_t>(Py_SIZE(object));
  if (PyUnicode_CheckExact(object)) {
    const auto length = static_cast<std::uint64_t>(PyUnicode_GetLength(object));
    return length <= k_short ? k_object_bytes + length : k_no_shortcut;
  }
  if (PyLong_CheckExact(object)) {
    int overflow = 0;
    PyLong_AsLongLongAndOverflow(object, &overflow);
    return overflow == 0 ? k_object_bytes : k_no_shortcut;
  }
  if (object == Py_None || PyFloat_CheckExact(object)) return k_object_bytes;
  return Py_TYPE(object) == g_ndarray ? size_of_array(object) : k_no_shortcut;
}

std::uint64_t size_of_tuple(PyObject* tuple) {
  if (Py_SIZE(tuple) > k_longest_tuple) return k_no_shortcut;
  std::uint64_t total = k_object_bytes;
  int large_items = 0; // Two could have one buffer, which counts once.
  for (Py_ssize_t i = 0; i < Py_SIZE(tuple); ++i) {
    const std::uint64_t size = size_of_leaf(PyTuple_GetItem(tuple, i));
    if (size > k_object_bytes + k_short) ++large_items;
    if (size == k_no_shortcut || large_items > 1) return k_no_shortcut;
    total += sizeof(PyObject*) + size;
  }
  return total;
}

/// jitstash never imports NumPy, so its type is known only once the program has.
void look_for_numpy() {
  PyObject* numpy = PyDict_GetItemString(PyImport_GetModuleDict(), "numpy");
  const Reference version(numpy != nullptr ? PyObject_GetAttrString(numpy, "__version__")
                                           : nullptr);
  const char* text = version ? PyUnicode_AsUTF8AndSize(version.get(), nullptr) : nullptr;
  const std::string_view major = std::string_view(text != nullptr ? text : "").substr(0, 2);
  Reference type(major == "1." || major == "2." ? PyObject_GetAttrString(numpy, "ndarray")
                                                : nullptr);
  if (type && PyType_Check(type.get())) g_ndarray = reinterpret_cast<PyTypeObject*>(type.release());
  PyErr_Clear();
}

std::uint64_t measure_with(PyObject* function, PyObject* object) {
  const Reference size(PyObject_CallFunctionObjArgs(function, object, nullptr));
  return size ? to_byte_count(size.get(), "the size of a value") : k_failed;
}

__attribute__((always_inline)) inline std::uint64_t held_bytes(PyObject* object) {
  const std::uint64_t size =
      PyTuple_CheckExact(object) ? size_of_tuple(object) : size_of_leaf(object);
  if (size != k_no_shortcut) return size;
  if (g_ndarray == nullptr) look_for_numpy();
  return measure_with(g_held_bytes, object);
}

} // namespace

bool prepare_charges() {
  const Reference sizes(PyImport_ImportModule("jitstash._sizes"));
  g_held_bytes = sizes ? PyObject_GetAttrString(sizes.get(), "held_bytes") : nullptr;
  return g_held_bytes != nullptr;
}

std::uint64_t charge_for(PyObject* key, PyObject* value, PyObject* getsizeof) {
  if (getsizeof != nullptr) {
    // Entries that cost nothing would never be evicted.
    return std::max<std::uint64_t>(measure_with(getsizeof, value), 1);
  }
  const auto of_key = held_bytes(key);
  const auto of_value = of_key != k_failed ? held_bytes(value) : k_failed;
  if (of_value == k_failed) return k_failed;
  const std::uint64_t held = std::min(k_most_bytes, of_key + of_value);
  return std::max(k_least_charge, k_entry_bytes + held);
}

std::uint64_t to_byte_count(PyObject* number, const char* role) {
  if (PyIndex_Check(number) == 0 && !PyFloat_Check(number)) {
    PyErr_Format(PyExc_TypeError, "%s must be a number of bytes, not %R", role, Py_TYPE(number));
    return k_failed;
  }
  const bool is_float = PyFloat_Check(number); // People write 1e9.
  const double real = is_float ? PyFloat_AsDouble(number) : 0;
  const Py_ssize_t whole = is_float ? 0 : PyNumber_AsSsize_t(number, nullptr);
  if (whole == -1 && PyErr_Occurred() != nullptr) return k_failed;
  if (whole < 0 || real < 0 || std::isnan(real)) {
    PyErr_Format(PyExc_ValueError, "%s must be 0 or more bytes, not %R", role, number);
    return k_failed;
  }
  if (!is_float) return static_cast<std::uint64_t>(whole);
  return real < static_cast<double>(k_most_bytes) ? static_cast<std::uint64_t>(real) : k_most_bytes;
}

} // namespace jitstash::python
