sources += files(
  'condition.c',
  'decoding.c',
  'dwarf_types.c',
  'feature.c',
  'format.c',
  'hits.c',
  'options.c',
  'placing.c',
  'plan.c',
  'points.c',
  'request.c',
  'signature.c',
  'static_probes.c',
  'text.c',
)
agent_sources += files(
  'agent.c',
)
