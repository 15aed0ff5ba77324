/* The walk of _walker.py and the attribute reads of _attributes.py, on MLIR's C API. That is five times as fast as the
 * Python bindings.
 *
 * The wheel ships no headers, so the few functions are declared here and found in the loaded library. Ops and values
 * get a capsule in place of a handle of the bindings; _nodes.py makes the handle when one is needed. */

#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>

/* What this file uses of CPython's stable ABI, as of 3.11. Declaring it here spares users Python's headers. */

typedef intptr_t Py_ssize_t;
typedef struct { Py_ssize_t references; void *type; } PyObject;
typedef PyObject *Function(PyObject *, PyObject *);
typedef struct { const char *name; Function *function; int flags; const char *doc; } PyMethodDef;
typedef struct {
  PyObject head;
  void *init;
  Py_ssize_t index;
  PyObject *copy;
  const char *name, *doc;
  Py_ssize_t size;
  PyMethodDef *methods;
  void *slots, *traverse, *clear, *free;
} PyModuleDef;

enum { METH_VARARGS = 1, METH_O = 8, PYTHON_ABI_VERSION = 3 };

extern PyObject _Py_NoneStruct;
#define Py_None (&_Py_NoneStruct)
#define Py_CLEAR(object) (Py_DecRef(object), (object) = NULL)

void Py_DecRef(PyObject *); /* this and the next take NULL too */
PyObject *Py_XNewRef(PyObject *);
PyObject *Py_NewRef(PyObject *);
int PyArg_ParseTuple(PyObject *, const char *, ...);
PyObject *PyBool_FromLong(long);
char *PyBytes_AsString(PyObject *);
const char *PyCapsule_GetName(PyObject *);
void *PyCapsule_GetPointer(PyObject *, const char *);
PyObject *PyCapsule_New(void *, const char *, void (*)(PyObject *));
PyObject *PyDict_GetItem(PyObject *, PyObject *);
PyObject *PyDict_New(void);
int PyDict_SetItem(PyObject *, PyObject *, PyObject *);
PyObject *PyErr_NoMemory(void);
int PyList_Append(PyObject *, PyObject *);
PyObject *PyList_AsTuple(PyObject *);
PyObject *PyList_New(Py_ssize_t);
Py_ssize_t PyList_Size(PyObject *);
PyObject *PyLong_FromSsize_t(Py_ssize_t);
PyObject *PyLong_FromVoidPtr(void *);
void *PyMem_Calloc(size_t, size_t);
void PyMem_Free(void *);
int PyModule_AddIntConstant(PyObject *, const char *, long);
PyObject *PyModule_Create2(PyModuleDef *, int);
PyObject *PyObject_CallFunction(PyObject *, const char *, ...);
int PyObject_SetAttr(PyObject *, PyObject *, PyObject *);
int PySet_Contains(PyObject *, PyObject *);
PyObject *PyTuple_New(Py_ssize_t);
int PyTuple_SetItem(PyObject *, Py_ssize_t, PyObject *);
PyObject *PyType_GenericAlloc(PyObject *, Py_ssize_t);
const char *PyUnicode_AsUTF8AndSize(PyObject *, Py_ssize_t *);
PyObject *PyUnicode_DecodeUTF8(const char *, Py_ssize_t, const char *);
PyObject *PyUnicode_InternFromString(const char *);

typedef struct { void *ptr; } Ref; /* MlirOperation, MlirValue, MlirBlock and the rest all have this shape */
typedef struct { const char *data; size_t length; } Text;
typedef struct { Ref name, attribute; } Named;

#define MLIR_API(F)                                        \
  F(Ref, mlirOperationGetName, (Ref))                      \
  F(Text, mlirIdentifierStr, (Ref))                        \
  F(Ref, mlirOperationGetNextInBlock, (Ref))               \
  F(intptr_t, mlirOperationGetNumOperands, (Ref))          \
  F(Ref, mlirOperationGetOperand, (Ref, intptr_t))         \
  F(intptr_t, mlirOperationGetNumResults, (Ref))           \
  F(Ref, mlirOperationGetResult, (Ref, intptr_t))          \
  F(intptr_t, mlirOperationGetNumRegions, (Ref))           \
  F(Ref, mlirOperationGetRegion, (Ref, intptr_t))          \
  F(Ref, mlirRegionGetFirstBlock, (Ref))                   \
  F(Ref, mlirBlockGetNextInRegion, (Ref))                  \
  F(Ref, mlirBlockGetFirstOperation, (Ref))                \
  F(intptr_t, mlirBlockGetNumArguments, (Ref))             \
  F(Ref, mlirBlockGetArgument, (Ref, intptr_t))            \
  F(Ref, mlirValueGetType, (Ref))                          \
  F(intptr_t, mlirOperationGetNumAttributes, (Ref))        \
  F(Named, mlirOperationGetAttribute, (Ref, intptr_t))     \
  F(Ref, mlirOperationGetAttributeByName, (Ref, Text))
#define DECLARE(result, name, parameters) static result(*name) parameters;
MLIR_API(DECLARE)

#define FIELDS(F) \
  F(_capsule) F(_operands) F(_snapshot) F(arguments) F(block) F(index) F(name) F(ops) F(owner) \
  F(regions) F(results) F(type)
#define FIELD(name) static PyObject *field_##name;
FIELDS(FIELD)

static const char OPERATION[] = "iree.compiler.ir.Operation._CAPIPtr";
static const char VALUE[] = "iree.compiler.ir.Value._CAPIPtr";
static const char ATTRIBUTE[] = "iree.compiler.ir.Attribute._CAPIPtr";
static const char TYPE[] = "iree.compiler.ir.Type._CAPIPtr";

typedef struct { void *address; PyObject *object; } Entry;

typedef struct {
  PyObject *snapshot, *ops, *blocks, *values, *by_name, *ends, *new_type, *not_entered;
  PyObject *op_class, *value_class, *block_class;
  Entry *seen; /* a hash table of the values, types and names so far; the snapshot owns the objects */
  size_t count, capacity;
} Walk;

/* Sets a field, stealing the reference to `value`, which is NULL after an error. Returns whether it succeeded. */
static int set_field(PyObject *object, PyObject *field, PyObject *value) {
  int ok = value && PyObject_SetAttr(object, field, value) == 0;
  Py_DecRef(value);
  return ok;
}

/* The entry for `address`, or the empty one where it belongs. Near addresses get near entries, for the cache. */
static Entry *find(Walk *walk, void *address) {
  size_t bits = (uintptr_t)address >> 3, index = bits ^ (bits >> 12) * 2654435761u;
  for (size_t step = 1;; index += step++) {
    Entry *entry = &walk->seen[index & (walk->capacity - 1)];
    if (!entry->address || entry->address == address) return entry;
  }
}

static int remember(Walk *walk, void *address, PyObject *object) {
  *find(walk, address) = (Entry){address, object};
  if (2 * ++walk->count < walk->capacity) return 1;
  Entry *old = walk->seen, *larger = PyMem_Calloc(2 * walk->capacity, sizeof(Entry));
  if (!larger) return PyErr_NoMemory(), 0;
  walk->seen = larger;
  walk->capacity *= 2;
  for (size_t index = 0; index < walk->capacity / 2; index++)
    if (old[index].address) *find(walk, old[index].address) = old[index];
  PyMem_Free(old);
  return 1;
}

static PyObject *read_type(Walk *walk, Ref raw) {
  PyObject *type = find(walk, raw.ptr)->object;
  if (type) return Py_NewRef(type);
  type = PyObject_CallFunction(walk->new_type, "N", PyCapsule_New(raw.ptr, TYPE, NULL));
  if (type && !remember(walk, raw.ptr, type)) Py_CLEAR(type);
  return type;
}

static PyObject *read_name(Walk *walk, Ref identifier) {
  PyObject *name = find(walk, identifier.ptr)->object;
  if (name) return Py_NewRef(name);
  Text text = mlirIdentifierStr(identifier);
  if (!(name = PyUnicode_DecodeUTF8(text.data, text.length, NULL))) return NULL;
  PyObject *same_name = PyList_New(0);
  if (!same_name || PyDict_SetItem(walk->by_name, name, same_name) || !remember(walk, identifier.ptr, name))
    Py_CLEAR(name);
  Py_DecRef(same_name);
  return name;
}

static PyObject *read_values(Walk *walk, PyObject *owner, Ref from, intptr_t count, Ref (*at)(Ref, intptr_t)) {
  PyObject *values = PyTuple_New(count);
  for (intptr_t index = 0; values && index < count; index++) {
    Ref raw = at(from, index);
    PyObject *value = PyType_GenericAlloc(walk->value_class, 0);
    if (!(value && PyTuple_SetItem(values, index, value) == 0 && PyList_Append(walk->values, value) == 0 &&
          remember(walk, raw.ptr, value) &&
          set_field(value, field_owner, Py_NewRef(owner)) && set_field(value, field_index, PyLong_FromSsize_t(index)) &&
          set_field(value, field_type, read_type(walk, mlirValueGetType(raw))) &&
          set_field(value, field__capsule, PyCapsule_New(raw.ptr, VALUE, NULL))))
      Py_CLEAR(values);
  }
  return values;
}

/* None, which leaves them to be read when asked for, if one is defined further on. */
static PyObject *read_operands(Walk *walk, Ref op) {
  intptr_t count = mlirOperationGetNumOperands(op);
  PyObject *operands = PyTuple_New(count);
  for (intptr_t index = 0; operands && index < count; index++) {
    PyObject *value = find(walk, mlirOperationGetOperand(op, index).ptr)->object;
    if (!value) {
      Py_DecRef(operands);
      return Py_NewRef(Py_None);
    }
    PyTuple_SetItem(operands, index, Py_NewRef(value));
  }
  return operands;
}

static PyObject *read_op(Walk *walk, Ref raw, PyObject *block);

static int read_block(Walk *walk, Ref raw, PyObject *block) {
  PyObject *members = PyList_New(0);
  int ok = set_field(block, field_ops, Py_XNewRef(members)) && PyList_Append(walk->blocks, block) == 0 &&
           set_field(block, field_arguments,
                     read_values(walk, block, raw, mlirBlockGetNumArguments(raw), mlirBlockGetArgument));
  for (Ref next = mlirBlockGetFirstOperation(raw); ok && next.ptr; next = mlirOperationGetNextInBlock(next)) {
    PyObject *op = read_op(walk, next, block);
    ok = op && PyList_Append(members, op) == 0;
    Py_DecRef(op);
  }
  Py_DecRef(members);
  return ok;
}

static PyObject *read_region(Walk *walk, Ref raw, PyObject *op, intptr_t number) {
  PyObject *blocks = PyList_New(0);
  for (Ref next = mlirRegionGetFirstBlock(raw); blocks && next.ptr; next = mlirBlockGetNextInRegion(next)) {
    PyObject *block = PyObject_CallFunction(walk->block_class, "Onn", op, (Py_ssize_t)number, PyList_Size(blocks));
    if (!block || PyList_Append(blocks, block) || !read_block(walk, next, block)) Py_CLEAR(blocks);
    Py_DecRef(block);
  }
  PyObject *region = blocks ? PyList_AsTuple(blocks) : NULL;
  Py_DecRef(blocks);
  return region;
}

static PyObject *read_regions(Walk *walk, Ref raw, PyObject *op, PyObject *name) {
  intptr_t count = mlirOperationGetNumRegions(raw);
  if (count && PySet_Contains(walk->not_entered, name) > 0) count = 0;
  PyObject *regions = PyTuple_New(count);
  for (intptr_t number = 0; regions && number < count; number++) {
    PyObject *region = read_region(walk, mlirOperationGetRegion(raw, number), op, number);
    if (!region || PyTuple_SetItem(regions, number, region)) Py_CLEAR(regions);
  }
  if (regions && count) {
    PyObject *end = PyLong_FromSsize_t(PyList_Size(walk->ops));
    if (!end || PyDict_SetItem(walk->ends, op, end)) Py_CLEAR(regions);
    Py_DecRef(end);
  }
  return regions;
}

static PyObject *read_op(Walk *walk, Ref raw, PyObject *block) {
  PyObject *name = read_name(walk, mlirOperationGetName(raw));
  PyObject *op = name ? PyType_GenericAlloc(walk->op_class, 0) : NULL;
  if (!(op && set_field(op, field_index, PyLong_FromSsize_t(PyList_Size(walk->ops))) &&
        PyList_Append(walk->ops, op) == 0 &&
        PyList_Append(PyDict_GetItem(walk->by_name, name), op) == 0 && set_field(op, field_name, Py_NewRef(name)) &&
        set_field(op, field_block, Py_NewRef(block)) && set_field(op, field__snapshot, Py_NewRef(walk->snapshot)) &&
        set_field(op, field__capsule, PyCapsule_New(raw.ptr, OPERATION, NULL)) &&
        set_field(op, field__operands, read_operands(walk, raw)) &&
        set_field(op, field_results,
                  read_values(walk, op, raw, mlirOperationGetNumResults(raw), mlirOperationGetResult)) &&
        set_field(op, field_regions, read_regions(walk, raw, op, name))))
    Py_CLEAR(op);
  Py_DecRef(name);
  return op;
}

static PyObject *walk_from(PyObject *self, PyObject *arguments) {
  Walk walk = {.capacity = 64};
  PyObject *capsule;
  if (!PyArg_ParseTuple(arguments, "OOOOOOOOOOOO", &capsule, &walk.snapshot, &walk.ops, &walk.blocks, &walk.values,
                        &walk.by_name, &walk.ends, &walk.new_type, &walk.not_entered, &walk.op_class,
                        &walk.value_class, &walk.block_class))
    return NULL;
  Ref root = {PyCapsule_GetPointer(capsule, OPERATION)};
  if (!root.ptr) return NULL;
  if (!(walk.seen = PyMem_Calloc(walk.capacity, sizeof(Entry)))) return PyErr_NoMemory();
  PyObject *op = read_op(&walk, root, Py_None);
  PyMem_Free(walk.seen);
  return op;
}

/* The Attribute that `known` has under the address, or else what `intern(capsule, types)` makes. */
static PyObject *interned(Ref attribute, PyObject *known, PyObject *intern, PyObject *types) {
  PyObject *key = PyLong_FromVoidPtr(attribute.ptr);
  if (!key) return NULL;
  PyObject *found = PyDict_GetItem(known, key);
  Py_DecRef(key);
  if (found) return Py_NewRef(found);
  return PyObject_CallFunction(intern, "NO", PyCapsule_New(attribute.ptr, ATTRIBUTE, NULL), types);
}

static PyObject *attribute(PyObject *self, PyObject *arguments) {
  PyObject *capsule, *key, *known, *intern, *types;
  if (!PyArg_ParseTuple(arguments, "OUOOO", &capsule, &key, &known, &intern, &types)) return NULL;
  Py_ssize_t length;
  const char *name = PyUnicode_AsUTF8AndSize(key, &length);
  if (!name) return NULL;
  Ref op = {PyCapsule_GetPointer(capsule, OPERATION)};
  if (!op.ptr) return NULL;
  Ref found = mlirOperationGetAttributeByName(op, (Text){name, length});
  return found.ptr ? interned(found, known, intern, types) : Py_NewRef(Py_None);
}

static PyObject *attributes(PyObject *self, PyObject *arguments) {
  PyObject *capsule, *known, *intern, *types;
  if (!PyArg_ParseTuple(arguments, "OOOO", &capsule, &known, &intern, &types)) return NULL;
  Ref op = {PyCapsule_GetPointer(capsule, OPERATION)};
  if (!op.ptr) return NULL;
  PyObject *all = PyDict_New();
  for (intptr_t index = 0, count = mlirOperationGetNumAttributes(op); all && index < count; index++) {
    Named entry = mlirOperationGetAttribute(op, index);
    Text text = mlirIdentifierStr(entry.name);
    PyObject *name = PyUnicode_DecodeUTF8(text.data, text.length, NULL);
    PyObject *value = name ? interned(entry.attribute, known, intern, types) : NULL;
    if (!value || PyDict_SetItem(all, name, value)) Py_CLEAR(all);
    Py_DecRef(name);
    Py_DecRef(value);
  }
  return all;
}

static PyObject *address(PyObject *self, PyObject *capsule) {
  void *pointer = PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule));
  return pointer ? PyLong_FromVoidPtr(pointer) : NULL;
}

/* Finds the C API through the bindings' own extension module, and says whether all of it is there. */
static PyObject *connect_to(PyObject *self, PyObject *path) {
  const char *file = PyBytes_AsString(path);
  if (!file) return NULL;
  void *library = dlopen(file, RTLD_LAZY | RTLD_NOLOAD);
#define FIND(result, name, parameters) &&(name = (result(*) parameters)dlsym(library, #name))
  return PyBool_FromLong(library MLIR_API(FIND));
}

static PyMethodDef methods[] = {
    {"walk", walk_from, METH_VARARGS}, {"attribute", attribute, METH_VARARGS}, {"attributes", attributes, METH_VARARGS},
    {"address", address, METH_O}, {"connect", connect_to, METH_O}, {NULL}};
static PyModuleDef definition = {.head = {.references = 1}, .name = "_c_walker", .size = -1, .methods = methods};

PyObject *PyInit__c_walker(void) {
#define INTERN(name) if (!(field_##name = PyUnicode_InternFromString(#name))) return NULL;
  FIELDS(INTERN)
  PyObject *module = PyModule_Create2(&definition, PYTHON_ABI_VERSION);
  if (module && PyModule_AddIntConstant(module, "VERSION", 3)) Py_CLEAR(module); /* as _bindings.py expects it */
  return module;
}
