sources += files(
  'call_points.c',
  'capturing.c',
  'condition.c',
  'decoding.c',
  'dwarf_types.c',
  'feature.c',
  'format.c',
  'options.c',
  'placing.c',
  'plan.c',
  'points.c',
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
