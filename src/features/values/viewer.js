// Hits of static probes are the timeline's instants.

KINDS[INSTANT] = ["static probe", 200, 90];
