sources += files(
  'call_points.c',
  'capture.c',
  'capturing.c',
  'condition.c',
  'control.c',
  'decoding.c',
  'dwarf_types.c',
  'feature.c',
  'format.c',
  'options.c',
  'placing.c',
  'plan.c',
  'points.c',
  'quick_path.c',
  'reading.c',
  'records.c',
  'request.c',
  'signature.c',
  'sql.c',
  'static_points.c',
  'static_probes.c',
)
agent_sources += files(
  'agent.c',
)
feature_scripts += files('viewer.js')
