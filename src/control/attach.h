// Attaches to the running processes that the options name.
#pragma once

#include "control/session.h"

// After a failure, those that were attached to before it are still in the session.
struct error *attach_all(struct session *session, struct attachment *attachment);
