/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/run/preflight.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/source/group.h"
#include "lib/source/module.h"

struct idle_source {
	struct scap_source source;
	struct scap_group group;
};

static void close_source(struct scap_source *source)
{
	free(source);
}

struct scap_source *scap_preflight_source(const struct scap_source_config *config,
					  struct scap_error *error)
{
	static const struct scap_source_ops ops = { .close = close_source };
	struct idle_source *idle = calloc(1, sizeof(*idle));

	if (!idle) {
		scap_fail(error, "out of memory");
		return NULL;
	}
	if (!scap_source_suits_backend(config, error) ||
	    !scap_group_find(&idle->group, config->name, false, config->log, error) ||
	    (config->backend == SCAP_BACKEND_KMOD && !scap_module_is_loaded() &&
	     !scap_fail(error,
			"backend=kmod: the module is not loaded; run: modprobe streamcap"))) {
		free(idle);
		return NULL;
	}
	idle->source = (struct scap_source){ .ops = &ops,
					     .backend = "none",
					     .snaplen = UINT16_MAX,
					     .live = true,
					     .ring_count = 1,
					     .interfaces = idle->group.members,
					     .interface_count = idle->group.count };
	scap_source_set_link(&idle->source, idle->group.members->datalink, &config->dialect);
	return &idle->source;
}

/* Whether it can be written to, or else be created. Sets errno. */
static bool is_writable(const char *path, bool directory)
{
	char parent[PATH_MAX];
	struct stat status;

	if (stat(path, &status) == 0) {
		errno = directory ? ENOTDIR : EISDIR;
		return S_ISDIR(status.st_mode) == directory &&
		       faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) == 0;
	}
	if (errno != ENOENT)
		return false;
	snprintf(parent, sizeof(parent), "%s", path);
	return faccessat(AT_FDCWD, dirname(parent), W_OK | X_OK, AT_EACCESS) == 0;
}

static bool check_named(const char *option, const char *path, bool directory,
			struct scap_error *error)
{
	return !path || is_writable(path, directory) ||
	       scap_fail(error, "cannot write %s %s: %m", option, path);
}

bool scap_preflight_paths(const struct scap_options *options, bool live, scap_log_fn *log,
			  struct scap_error *error)
{
	bool pages = live && options->spool_size && !options->dry_run;
	struct stat status;

	if (options->stats_file && lstat(options->stats_file, &status) == 0 &&
	    !S_ISREG(status.st_mode))
		return scap_fail(error, "stats-file %s is not a regular file", options->stats_file);
	if (live && options->default_ledger && options->host.log_dir &&
	    faccessat(AT_FDCWD, options->host.log_dir, W_OK | X_OK, AT_EACCESS) != 0)
		scap_log(log, SCAP_LOG_WARNING, "%s: no ledger: cannot write to %s: %m",
			 options->interface, options->host.log_dir);
	if (pages && !options->spool_dir && options->host.spool_dir &&
	    !is_writable(options->host.spool_dir, true))
		scap_log(log, SCAP_LOG_WARNING, "%s: no paging: cannot write to %s: %m",
			 options->interface, options->host.spool_dir);
	return check_named("stats-file", options->stats_file, false, error) &&
	       check_named("ledger", options->ledger, false, error) &&
	       check_named("archive-dir", options->archive_dir, true, error) &&
	       check_named("spool-dir", pages ? options->spool_dir : NULL, true, error);
}
