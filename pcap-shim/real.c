/* SPDX-License-Identifier: GPL-2.0-only */
#include "pcap-shim/real.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

static struct shim_real real;

static void *find(const char *name)
{
	void *function = dlsym(RTLD_NEXT, name);

	if (!function) {
		fprintf(stderr, "scap: no %s: preload the shim before libpcap 1.9 or later\n",
			name);
		abort();
	}
	return function;
}

static void find_all(void)
{
#define FIND(name) real.pcap_##name = find("pcap_" #name);
	SHIM_FUNCTIONS(FIND)
}

/* Not a constructor, since another library's may call libpcap first. */
const struct shim_real *shim_real(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, find_all);
	return &real;
}
