// Prints where the installed headers put the fields that src/python/layout.rs names.
#define Py_BUILD_CORE
#include <Python.h>
#include <frameobject.h>
#include <stddef.h>

#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe_structs.h>
#elif PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif

#define VALUE(name, value) printf(#name " %zu\n", (size_t)(value))
#define FIELD(name, type, field) VALUE(name, offsetof(type, field))
#define STATE(name, field)                 \
  {                                        \
    PyASCIIObject string = {0};            \
    unsigned bits;                         \
    string.state.field = 1;                \
    memcpy(&bits, &string.state, 4);       \
    VALUE(name, bits);                     \
  }

int main(void) {
  FIELD(object_type, PyObject, ob_type);
  FIELD(type_name, PyTypeObject, tp_name);
  FIELD(bytes_length, PyVarObject, ob_size);
  FIELD(bytes_data, PyBytesObject, ob_sval);
  FIELD(str_length, PyASCIIObject, length);
  FIELD(str_hash, PyASCIIObject, hash);
  FIELD(str_state, PyASCIIObject, state);
  STATE(str_kind, kind);
  STATE(str_compact, compact);
  STATE(str_ascii, ascii);
  VALUE(ascii_data, sizeof(PyASCIIObject));
  FIELD(compact_data, PyUnicodeObject, data);
  FIELD(code_name, PyCodeObject, co_name);
  FIELD(code_file, PyCodeObject, co_filename);
  FIELD(code_first_line, PyCodeObject, co_firstlineno);
  FIELD(code_line_table, PyCodeObject, co_linetable);

#if PY_MINOR_VERSION == 10
  FIELD(thread_frame, PyThreadState, frame);
  FIELD(cframe_previous, CFrame, previous);
  FIELD(frame_previous, PyFrameObject, f_back);
  FIELD(frame_code, PyFrameObject, f_code);
  FIELD(frame_index, PyFrameObject, f_lasti);
#else
  FIELD(code_qualified_name, PyCodeObject, co_qualname);
  FIELD(frame_previous, _PyInterpreterFrame, previous);
  FIELD(frame_owner, _PyInterpreterFrame, owner);
  FIELD(code_instructions, PyCodeObject, co_code_adaptive);
  FIELD(code_first_traceable, PyCodeObject, _co_firsttraceable);
  VALUE(owned_by_generator, FRAME_OWNED_BY_GENERATOR);
  VALUE(first_entry_owner, FRAME_OWNED_BY_FRAME_OBJECT + 1);
#endif

#if PY_MINOR_VERSION == 11
  FIELD(cframe_previous, _PyCFrame, previous);
#endif
#if PY_MINOR_VERSION == 11 || PY_MINOR_VERSION == 12
  FIELD(cframe_current, _PyCFrame, current_frame);
  FIELD(frame_code, _PyInterpreterFrame, f_code);
  FIELD(frame_pointer, _PyInterpreterFrame, prev_instr);
#endif
#if PY_MINOR_VERSION >= 12
  FIELD(code_version, PyCodeObject, co_version);
#endif
#if PY_MINOR_VERSION <= 12
  FIELD(thread_cframe, PyThreadState, cframe);
#else
  FIELD(thread_frame, PyThreadState, current_frame);
  FIELD(frame_code, _PyInterpreterFrame, f_executable);
  FIELD(frame_pointer, _PyInterpreterFrame, instr_ptr);
#endif
}
