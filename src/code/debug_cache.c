#include "code/debug_cache.h"

#include <string.h>

#include "base/memory.h"

const char *debug_cache_servers(void)
{
	const char *urls = getenv("DEBUGINFOD_URLS");
	if (!urls)
		return NULL;
	urls += strspn(urls, " \t\n");
	return *urls ? urls : NULL;
}

// As debuginfod-client-config(7) has it. Asking the library would mean loading it, and might reach the network.
static char *find_folder(void)
{
	const char *chosen = getenv("DEBUGINFOD_CACHE_PATH"), *caches = getenv("XDG_CACHE_HOME"),
		   *home = getenv("HOME");
	if (chosen)
		return must_strdup(chosen);
	if (!home)
		home = "";
	AUTO_FREE char *former = must_format("%s/.debuginfod_client_cache", home);
	if (!access(former, F_OK))
		return must_strdup(former);
	return caches && *caches ? must_format("%s/debuginfod_client", caches)
				 : must_format("%s/.cache/debuginfod_client", home);
}

char *debug_cache_path(const char *build_id)
{
	if (!debug_cache_servers())
		return NULL;
	AUTO_FREE char *folder = find_folder();
	return must_format("%s/%s/debuginfo", folder, build_id);
}
