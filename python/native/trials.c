// hier_check(), hier_bench() and hier_tune().
#include "native.h"

static PyObject *read_report(const hier_report *report) {
  return Py_BuildValue("NNNdN", PyBool_FromLong(hier.report_passed(report)),
                       decode(hier.report_text(report)), decode(hier.report_schedule(report)),
                       hier.report_seconds(report),
                       PyBool_FromLong(hier.report_inconclusive(report)));
}

PyObject *conduct_trial(PyObject *module, PyObject *args) {
  (void)module;
  __typeof__(hier_check) *const trials[] = {hier.check, hier.bench, hier.tune};
  hier_trial_options options = hier_default_trial_options();
  options.progress = report_progress;
  unsigned char kind = 0;
  Kernel *kernel = NULL;
  Arguments all = {0};
  if (!PyArg_ParseTuple(args, "bO!O&d", &kind, kernel_type, &kernel, as_arguments, &all,
                        &options.seconds))
    return NULL;
  hier_report *report = NULL;
  hier_status status =
      WITHOUT_GIL(trials[kind](kernel->handle, all.items, all.count, &options, &report));
  // A search that Ctrl-C stops keeps its best.
  if (report && trials[kind] == hier.tune && PyErr_Occurred() &&
      PyErr_ExceptionMatches(PyExc_KeyboardInterrupt))
    PyErr_Clear();
  PyObject *fields = succeeded(status) ? read_report(report) : NULL;
  hier.report_free(report);
  arguments_free(&all);
  return fields;
}
