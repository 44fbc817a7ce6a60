/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/spool/place.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

#include "lib/spool/format.h"
#include "lib/spool/survey.h"

#define MOST_AUTO_SIZE ((uint64_t)4 << 30)
#define MOST_SENSORS 64
#define MOST_NAMES 1000

struct search {
	const struct scap_spool_request *request;
	struct scap_spool_place *place;
	char directory[PATH_MAX - NAME_MAX];
	int directory_fd;
	char name[64];
};

bool scap_spool_name_directory(const char *wished, char *path, size_t size,
			       struct scap_error *error)
{
	const char *state = secure_getenv("XDG_STATE_HOME"), *home = secure_getenv("HOME");
	const char *base = wished, *rest = "";

	if (!base && geteuid() == 0) {
		base = "/var/spool/streamcap";
	} else if (!base) {
		base = state && *state ? state : home;
		rest = base == state ? "/streamcap" : "/.local/state/streamcap";
	}
	if (!base)
		return scap_fail(error, "no spool-dir, and no home directory");
	return snprintf(path, size, "%s%s", base, rest) < (int)size ||
	       scap_fail(error, "spool-dir %.80s...: the name is too long", base);
}

static bool open_directory(struct search *search, struct scap_error *error)
{
	char *path = search->directory;

	/* A mistyped parent must not end up on the root disk, so a named one has to exist. */
	for (char *slash = strchr(path + 1, '/'); slash && !search->request->directory;
	     slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		mkdir(path, 0700);
		*slash = '/';
	}
	if (mkdir(path, 0700) != 0 && errno != EEXIST)
		return scap_fail(error, "cannot create spool-dir %s: %m", path);
	search->directory_fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return search->directory_fd >= 0 || scap_fail(error, "cannot open spool-dir %s: %m", path);
}

enum claim { CLAIMED, TAKEN, REFUSED };

static enum claim claim(struct search *search, struct scap_error *error)
{
	struct scap_spool_place *place = search->place;
	struct stat status, named;
	enum claim result = REFUSED;

	snprintf(place->path, sizeof(place->path), "%s/%s", search->directory, search->name);
	place->fd = openat(search->directory_fd, search->name,
			   O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
	if (place->fd < 0 || fstat(place->fd, &status) != 0)
		scap_fail(error, "cannot open spool %s: %m", place->path);
	/* Packets must not go where another user has prepared a way to read them. */
	else if (!S_ISREG(status.st_mode) || status.st_uid != geteuid() || status.st_nlink != 1)
		scap_fail(error, "spool %s is not a plain file of this user's", place->path);
	else if (flock(place->fd, LOCK_EX | LOCK_NB) != 0)
		result = errno == EWOULDBLOCK ?
				 TAKEN :
				 (scap_fail(error, "cannot lock spool %s: %m", place->path),
				  REFUSED);
	/* Its last holder may have moved it aside between the open and the lock. */
	else if (fstatat(search->directory_fd, search->name, &named, 0) != 0 ||
		 named.st_ino != status.st_ino)
		result = TAKEN;
	else if (fchmod(place->fd, 0600) != 0)
		scap_fail(error, "cannot make spool %s private: %m", place->path);
	else
		return CLAIMED;
	if (place->fd >= 0)
		close(place->fd);
	return result;
}

static bool claim_any(struct search *search, struct scap_error *error)
{
	const struct scap_spool_request *request = search->request;

	for (int number = 1; number <= (request->named ? 1 : MOST_SENSORS); number++) {
		enum claim result;

		snprintf(search->name, sizeof(search->name), "%.15s%s%.0d" SCAP_SPOOL_SUFFIX,
			 request->interface, number > 1 ? "+" : "", number > 1 ? number : 0);
		result = claim(search, error);
		if (result != TAKEN)
			return result == CLAIMED;
	}
	return scap_fail(error, "spool %s is in use by another sensor; give each its own spool-dir",
			 search->place->path);
}

static bool move_aside(struct search *search, char *name, size_t size)
{
	time_t now = time(NULL);
	struct stat status;
	char stamp[32];
	struct tm parts;

	strftime(stamp, sizeof(stamp), "%Y%m%dT%H%M%SZ", gmtime_r(&now, &parts));
	for (int number = 0; number < MOST_NAMES; number++) {
		snprintf(name, size, "%.*s.%s%s%.0d" SCAP_SPOOL_LEFT_SUFFIX,
			 (int)(strlen(search->name) - strlen(SCAP_SPOOL_SUFFIX)), search->name,
			 stamp, number ? "-" : "", number);
		if (fstatat(search->directory_fd, name, &status, AT_SYMLINK_NOFOLLOW) != 0)
			return renameat(search->directory_fd, search->name, search->directory_fd,
					name) == 0;
	}
	errno = EEXIST;
	return false;
}

/* Closes the file on failure. */
static bool clear(struct search *search, struct scap_error *error)
{
	struct scap_spool_place *place = search->place;
	struct scap_spool_survey survey;
	struct scap_error why_not;
	bool readable = scap_spool_survey(place->fd, place->path, &survey, &why_not), moved;
	char name[NAME_MAX + 1];

	if (readable && !survey.packets.packets &&
	    (!survey.header.version || ftruncate(place->fd, 0) == 0))
		return true;
	moved = move_aside(search, name, sizeof(name)) ||
		scap_fail(error, "cannot move the last run's spool %s aside: %m", place->path);
	if (moved && readable)
		scap_leftover_compact(place->fd, &survey.header, survey.slots);
	close(place->fd);
	if (!moved)
		return false;
	place->left = survey.packets;
	if (readable)
		scap_log(
			search->request->audience.log, SCAP_LOG_WARNING,
			"the last run left %" PRIu64
			" uninspected packets in %s/%s; \"scapctl spool export\" turns them into pcapng",
			survey.packets.packets, search->directory, name);
	else
		scap_log(search->request->audience.log, SCAP_LOG_WARNING, "%s; moved to %s",
			 why_not.text, name);
	return claim_any(search, error);
}

static void settle_size(const struct search *search)
{
	struct scap_spool_place *place = search->place;
	char stem[sizeof(search->name)];
	const struct scap_leftovers leftovers = { search->directory, search->directory_fd, stem,
						  search->request->audience };
	uint64_t size = search->request->size, kept;
	struct statvfs space;

	snprintf(stem, sizeof(stem), "%.*s",
		 (int)(strlen(search->name) - strlen(SCAP_SPOOL_SUFFIX)), search->name);
	/* The engine's logs are often on the same disk. */
	if (size == SCAP_SPOOL_AUTO_SIZE) {
		uint64_t room = scap_leftovers_measure(&leftovers);

		if (fstatvfs(place->fd, &space) == 0)
			room += (uint64_t)space.f_bavail * space.f_frsize;
		size = SCAP_MIN(room / 4, MOST_AUTO_SIZE);
	}
	kept = scap_leftovers_divide(&leftovers, size / 2, &place->excess);
	place->size = size - SCAP_MIN(size, kept);
	if (kept || place->excess)
		scap_log(leftovers.audience.log, SCAP_LOG_WARNING,
			 "earlier runs' files take %" PRIu64 " of the spool's %" PRIu64
			 " MiB%s; export %s/*" SCAP_SPOOL_LEFT_SUFFIX
			 " if you want them, then delete them",
			 scap_leftovers_measure(&leftovers) >> 20, size >> 20,
			 place->excess ?
				 ", and will be cut to half of it when paging needs the room" :
				 "",
			 search->directory);
}

bool scap_spool_place_find(const struct scap_spool_request *request, struct scap_spool_place *place,
			   struct scap_error *error)
{
	struct search search = { .request = request, .place = place };
	bool found;

	place->left = (struct scap_span){ 0 };
	if (!scap_spool_name_directory(request->directory, search.directory,
				       sizeof(search.directory), error) ||
	    !open_directory(&search, error))
		return false;
	found = claim_any(&search, error) && clear(&search, error);
	if (found)
		settle_size(&search);
	close(search.directory_fd);
	return found;
}

void scap_spool_place_close(const struct scap_spool_place *place)
{
	scap_excess_free(place->excess);
	close(place->fd);
}
