// An extension of Python's. It keeps the GIL while it works.
#include <Python.h>

#include "common.h"

FN long crunch(long milliseconds)
{
	long x = 1;
	for (clock_t end = clock() + milliseconds * CLOCKS_PER_SEC / 1000; clock() < end;)
		for (long i = 0; i < 100000; i++) {
			x = x * 31 + i;
			KEEP(x);
		}
	return x;
}

static PyObject *enter(PyObject *module, PyObject *milliseconds)
{
	return PyLong_FromLong(crunch(PyLong_AsLong(milliseconds)));
}

static PyObject *call_back(PyObject *module, PyObject *function)
{
	PyObject *result = PyObject_CallObject(function, NULL);
	KEEP(result);
	return result;
}

static PyMethodDef methods[] = {{"enter", enter, METH_O}, {"call_back", call_back, METH_O}, {NULL}};
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "crunch", NULL, -1, methods};

PyMODINIT_FUNC PyInit_crunch(void)
{
	return PyModule_Create(&module);
}
