/* SPDX-License-Identifier: GPL-2.0-only */
#include "daq3-scap/snort.h"

#include <dlfcn.h>
#include <link.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The names are mangled by the Itanium C++ ABI, which also fixes the layout of a virtual table. */
#define GET_MODULE "_ZN5snort13ModuleManager10get_moduleEPKc"
#define MODULE_TABLE "_ZTVN5snort6ModuleE"
#define GET_PEGS "_ZNK5snort6Module8get_pegsEv"
#define GET_COUNTS "_ZNK5snort6Module10get_countsEv"
#define GET_RELOAD_ID "_ZN5snort11SnortConfig20get_thread_reload_idEv"

/* An object points this many words into its class's virtual table. */
#define TABLE_HEADER_WORDS 2

typedef const void *getter_fn(const void *module);

/* Describes one of a module's counters. The list ends with one that has no name. */
struct peg {
	int type;
	const char *name, *help;
};

bool scap_snort_is_host(void)
{
	return dlsym(RTLD_DEFAULT, GET_MODULE) != NULL;
}

/*
 * Calls a virtual method of one of Snort's modules. Its slot moves between releases, so it is taken
 * from the base class's table. Returns NULL unless just one slot there has the method.
 */
static const void *call(const void *module, const char *method)
{
	void *const *table = dlsym(RTLD_DEFAULT, MODULE_TABLE);
	const void *wanted = dlsym(RTLD_DEFAULT, method);
	const ElfW(Sym) *symbol = NULL;
	size_t slot = 0, found = 0;
	Dl_info where;

	if (!table || !wanted || !dladdr1(table, &where, (void **)&symbol, RTLD_DL_SYMENT) ||
	    !symbol)
		return NULL;
	for (size_t i = TABLE_HEADER_WORDS; i < symbol->st_size / sizeof(*table); i++) {
		if (table[i] == wanted) {
			slot = i - TABLE_HEADER_WORDS;
			found++;
		}
	}
	return found == 1 ? (*(getter_fn *const *const *)module)[slot](module) : NULL;
}

/* Snort's event number would be easier to get, but a pass rule raises that too. */
const uint64_t *scap_snort_alert_count(void)
{
	const void *(*get_module)(const char *name) = dlsym(RTLD_DEFAULT, GET_MODULE);
	const void *detection = get_module ? get_module("detection") : NULL;
	const struct peg *pegs = detection ? call(detection, GET_PEGS) : NULL;
	const uint64_t *counts = pegs ? call(detection, GET_COUNTS) : NULL;

	for (size_t i = 0; counts && pegs[i].name; i++)
		if (strcmp(pegs[i].name, "total_alerts") == 0)
			return &counts[i];
	return NULL;
}

bool scap_snort_shows_reloads(void)
{
	return dlsym(RTLD_DEFAULT, GET_RELOAD_ID) != NULL;
}

unsigned int scap_snort_reload_id(void)
{
	unsigned int (*get_reload_id)(void) = dlsym(RTLD_DEFAULT, GET_RELOAD_ID);

	return get_reload_id ? get_reload_id() : 0;
}

/* By now Snort has closed its logs and returned from main(). */
static void replace_exit_status(void)
{
	fflush(NULL);
	_exit(EXIT_FAILURE);
}

void scap_snort_exit_with_failure(void)
{
	static atomic_bool is_registered;

	if (scap_snort_is_host() && !atomic_exchange(&is_registered, true))
		atexit(replace_exit_status);
}

void scap_snort_stop(void)
{
	if (scap_snort_is_host())
		kill(getpid(), SIGTERM);
}
