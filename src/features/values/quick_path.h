// Encodes entries and exits with a few words each, nearly as fast as those without.
#pragma once

#include "capture/transcript.h"

quick_path values_transcribe_quickly;
