/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/report/default_files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "lib/base/log_file.h"
#include "lib/base/run_directory.h"
#include "lib/report/run_log.h"
#include "lib/spool/place.h"

#define MOST_NAMESAKES 64
#define KEEP_KILLED_SECONDS (24 * 60 * 60)
#define FLAGS (O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK)
#define MODE 0640

/* A statistics file says within this many bytes whose it is, and whether that sensor runs. */
#define OPENING_SIZE 1024

struct directory {
	char path[PATH_MAX];
	int fd;
};

static bool open_directory(struct directory *directory, int flags, struct scap_error *error)
{
	directory->fd = open(directory->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC | flags);
	return directory->fd >= 0 || scap_fail(error, "cannot open %s: %m", directory->path);
}

static bool open_run_directory(struct directory *directory, struct scap_error *error)
{
	const char *named = secure_getenv(SCAP_RUN_DIRECTORY_VARIABLE);
	char *path = directory->path;
	struct stat status;

	named = named && *named ? named : NULL;
	snprintf(path, sizeof(directory->path), "%s", named ? named : SCAP_RUN_DIRECTORY);
	/* Snort's umask would close it to the group that may read the files. */
	if (mkdir(path, 0755) == 0)
		chmod(path, 0755);
	if (named || faccessat(AT_FDCWD, path, W_OK | X_OK, AT_EACCESS) == 0)
		return open_directory(directory, 0, error);

	snprintf(path, sizeof(directory->path), SCAP_USER_RUN_DIRECTORY "%u", geteuid());
	mkdir(path, 0700);
	if (!open_directory(directory, O_NOFOLLOW, error))
		return false;
	if (fstat(directory->fd, &status) == 0 && status.st_uid == geteuid())
		return true;
	close(directory->fd);
	return scap_fail(error, "%s belongs to another user", path);
}

/*
 * A killed sensor's file stays for a day, since it is what tells the operator. That of a
 * fallback to stock capture says "running" to the last, and only its lock tells.
 */
static bool has_served(int fd, const struct scap_options *starting)
{
	char opening[OPENING_SIZE + 1] = "";
	struct stat status;

	if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode) ||
	    read(fd, opening, OPENING_SIZE) < 0)
		return false;
	/* An empty one is left by a start that failed. */
	if (!status.st_size)
		return true;
	return strstr(opening, "\"default_file\":true") &&
	       (strstr(opening, "\"transient\":true") ||
		time(NULL) - status.st_mtime > KEEP_KILLED_SECONDS ||
		(!starting->host.transient &&
		 (strstr(opening, "\"running\":false") || strstr(opening, "\"fallback\":"))));
}

/* A sensor locks each new version of its file before that takes the name. */
static bool take_lock(const struct directory *directory, const char *name, int fd)
{
	return flock(fd, LOCK_EX | LOCK_NB) == 0 && scap_file_has_name(fd, directory->fd, name);
}

static void sweep(const struct directory *directory, const struct scap_options *starting)
{
	DIR *listing = opendir(directory->path);
	const struct dirent *entry;

	while (listing && (entry = readdir(listing))) {
		const char *name = entry->d_name;
		int fd = fnmatch("*.json", name, FNM_PERIOD) == 0 ?
				 openat(directory->fd, name, FLAGS) :
				 -1;

		if (fd < 0)
			continue;
		if (has_served(fd, starting) && take_lock(directory, name, fd))
			unlinkat(directory->fd, name, 0);
		close(fd);
	}
	if (listing)
		closedir(listing);
}

/* What root makes goes to the directory's owner, as whom the engine may run the next time. */
static int open_plain_file(const struct directory *directory, const char *name)
{
	int fd = openat(directory->fd, name, FLAGS | O_CREAT | O_EXCL, MODE);
	struct stat status;

	if (fd >= 0) {
		if (fstat(directory->fd, &status) == 0 && status.st_uid != geteuid() &&
		    fchown(fd, status.st_uid, status.st_gid) != 0)
			errno = 0; /* Without the right to give it away, it stays ours. */
		return fd;
	}
	fd = errno == EEXIST ? scap_file_open_in(directory->fd, name, FLAGS, 0) : -1;
	if (fd < 0 || (fstat(fd, &status) == 0 && S_ISREG(status.st_mode)))
		return fd;
	close(fd);
	errno = EINVAL;
	return -1;
}

typedef int claim_fn(const struct directory *directory, const char *name, const char *source);

static int refuse(int fd)
{
	close(fd);
	errno = EBUSY;
	return -1;
}

static int claim_stats_file(const struct directory *directory, const char *name, const char *source)
{
	int fd = open_plain_file(directory, name);

	(void)source;
	return fd < 0 || take_lock(directory, name, fd) ? fd : refuse(fd);
}

static int claim_ledger(const struct directory *directory, const char *name, const char *source)
{
	char runs[NAME_MAX + sizeof(SCAP_RUN_LOG_SUFFIX)];
	int fd = open_plain_file(directory, name);

	if (fd < 0)
		return -1;
	close(fd);
	snprintf(runs, sizeof(runs), "%s" SCAP_RUN_LOG_SUFFIX, name);
	fd = open_plain_file(directory, runs);
	return fd < 0 || scap_run_log_lock(fd, source) ? fd : refuse(fd);
}

/* Tries STEM.SUFFIX, STEM+2.SUFFIX and so on, and closes the directory. */
static int claim_any(const struct directory *directory, const char *stem, const char *suffix,
		     claim_fn *claim, const char *source, char **path, struct scap_error *error)
{
	char name[NAME_MAX + 1];
	int fd = -1;

	for (int number = 1; fd < 0 && number <= MOST_NAMESAKES; number++) {
		snprintf(name, sizeof(name), "%.200s%s%.0d.%s", stem, number > 1 ? "+" : "",
			 number > 1 ? number : 0, suffix);
		fd = claim(directory, name, source);
		if (fd < 0 && number == 1)
			scap_fail(error, "cannot open %s/%s: %m", directory->path, name);
		/* Another name helps only if something has this one. */
		if (fd < 0 && faccessat(directory->fd, name, F_OK, AT_SYMLINK_NOFOLLOW) != 0 &&
		    number > 1)
			break;
	}
	close(directory->fd);
	if (fd < 0 || asprintf(path, "%s/%s", directory->path, name) >= 0)
		return fd;
	*path = NULL;
	scap_fail(error, "out of memory");
	return refuse(fd);
}

int scap_default_stats_file_claim(struct scap_options *options, struct scap_error *error)
{
	struct directory directory;
	char stem[NAME_MAX];

	if (!open_run_directory(&directory, error))
		return -1;
	sweep(&directory, options);
	snprintf(stem, sizeof(stem), "%.32s-%.160s", options->host.program, options->interface);
	return claim_any(&directory, stem, "json", claim_stats_file, options->interface,
			 &options->stats_file, error);
}

/* A program without a log directory has its ledger where its spool is. */
static bool make_state_directory(const struct scap_options *options, struct directory *directory,
				 struct scap_error *error)
{
	char *path = directory->path;

	if (!scap_spool_name_directory(options->spool_dir, path, sizeof(directory->path), error))
		return false;
	for (char *slash = strchr(path + 1, '/'); slash && !options->spool_dir;
	     slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		mkdir(path, 0700);
		*slash = '/';
	}
	mkdir(path, 0700);
	return true;
}

int scap_default_ledger_claim(struct scap_options *options, struct scap_error *error)
{
	struct directory directory;
	char stem[NAME_MAX];

	if (options->host.log_dir)
		snprintf(directory.path, sizeof(directory.path), "%s", options->host.log_dir);
	else if (!make_state_directory(options, &directory, error))
		return -1;
	if (!open_directory(&directory, 0, error))
		return -1;
	snprintf(stem, sizeof(stem), "%.32s-ledger",
		 options->host.log_dir ? "scap" : options->host.program);
	return claim_any(&directory, stem, "jsonl", claim_ledger, options->interface,
			 &options->ledger, error);
}
