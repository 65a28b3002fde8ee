// What the environment tells debuginfod's client: which servers to ask, and where to keep their files.
#pragma once

// DEBUGINFOD_URLS, or NULL if that names no server.
const char *debug_cache_servers(void);
// Where the debug file with this build id is, once it has been fetched; or NULL if no server is set. The caller frees
// it.
char *debug_cache_path(const char *build_id);
