agent_sources += files(
  'areas.c',
  'gate.S',
  'gate_calls.c',
  'signal_frame.c',
)
