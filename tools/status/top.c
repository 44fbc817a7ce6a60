/* SPDX-License-Identifier: GPL-2.0-only */
/* scapctl top: the status with rates, each second. */
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "core/port.h"
#include "lib/base/quantity.h"
#include "tools/ctl/commands.h"
#include "tools/status/sensors.h"

#define FRAME_MS 1000
#define STOP_SECONDS 5

/* The other screen, without wrapping; and back. */
#define ENTER_SCREEN "\033[?1049h\033[?7l"
#define LEAVE_SCREEN "\033[?7h\033[?1049l"
#define CLEAR_SCREEN "\033[H\033[J"

struct screen {
	bool in_use;
	struct termios before;
};

static volatile sig_atomic_t stopping;

/* An interrupted write goes on, so the alarm ends a program whose output nobody reads. */
static void stop(int number)
{
	(void)number;
	stopping = 1;
	alarm(STOP_SECONDS);
}

static void enter(struct screen *screen)
{
	struct sigaction action = { .sa_handler = stop, .sa_flags = SA_RESTART };
	struct termios keys;

	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
	sigaction(SIGHUP, &action, NULL);
	screen->in_use = isatty(STDOUT_FILENO) && tcgetattr(STDIN_FILENO, &screen->before) == 0;
	if (!screen->in_use)
		return;
	keys = screen->before;
	keys.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
	/* These would leave the terminal as it is now. */
	keys.c_cc[VSUSP] = keys.c_cc[VQUIT] = _POSIX_VDISABLE;
	tcsetattr(STDIN_FILENO, TCSANOW, &keys);
	fputs(ENTER_SCREEN, stdout);
}

static void leave(const struct screen *screen)
{
	if (!screen->in_use)
		return;
	fputs(LEAVE_SCREEN, stdout);
	tcsetattr(STDIN_FILENO, TCSANOW, &screen->before);
}

static void wait_for_frame(const struct screen *screen)
{
	struct pollfd keys = { STDIN_FILENO, POLLIN, 0 };
	char key;

	if (poll(&keys, screen->in_use, FRAME_MS) > 0 &&
	    (read(STDIN_FILENO, &key, 1) != 1 || key == 'q'))
		stopping = 1;
}

/* Frames and the engine's writes are not in step, so the last two different ones are kept. */
static const json_t *remember(json_t *history, const struct sensor *sensor)
{
	json_t *pair = json_object_get(history, sensor->path), *latest = json_array_get(pair, 0);

	if (!latest || record_seconds(latest, "time") != record_seconds(sensor->stats, "time")) {
		pair = json_pack("[OO?]", sensor->stats, latest);
		if (json_object_set_new_nocheck(history, sensor->path, pair) != 0)
			return NULL;
	}
	latest = json_array_get(pair, 1);
	return json_is_object(latest) && sensor_is_alive(sensor) ? latest : NULL;
}

/* Under the title, and above the line that holds the cursor. */
static size_t free_lines(const struct screen *screen)
{
	struct winsize size;

	if (!screen->in_use || ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || !size.ws_row)
		return SIZE_MAX;
	return (size_t)SCAP_MAX(size.ws_row - 2, 0);
}

/* More lines than the screen has would scroll the first away, which matter most. */
static void draw(const struct screen *screen, const struct sensors *sensors, json_t *history)
{
	size_t lines = free_lines(screen);
	size_t shown = SCAP_MIN(sensors->count, SCAP_MAX(lines / (SENSOR_LEAST_LINES + 1), 1));

	if (screen->in_use) {
		fputs(CLEAR_SCREEN, stdout);
		if (shown < sensors->count)
			ctl_print("scapctl top; q ends it; %zu of %zu sensors fit on this screen",
				  shown, sensors->count);
		else
			ctl_print("scapctl top; q ends it");
	}
	for (const struct sensor *sensor = sensors->list; sensor < sensors->list + shown;
	     sensor++) {
		putchar('\n');
		if (sensor->stats)
			sensor_print(sensor, remember(history, sensor),
				     SCAP_MAX(lines / shown, 1) - 1);
		else
			ctl_print("cannot read %s: %s", sensor->path, sensor->why_not.text);
	}
}

int top_command(int argc, char **argv)
{
	static struct sensors sensors;
	uint64_t frames = UINT64_MAX;
	struct screen screen;
	json_t *history;
	int option;

	while ((option = flags_next(argc, argv, "n:", NULL, ctl_say)) != -1) {
		if (option != 'n')
			return ctl_misuse();
		if (!scap_parse_count(optarg, &frames) || !frames) {
			ctl_say("bad value \"%.80s\" for -n: expected a number above 0", optarg);
			return ctl_misuse();
		}
	}
	if (!sensors_read(&sensors, argv + optind, argc - optind)) {
		sensors_free(&sensors);
		return EXIT_FAILURE;
	}
	history = json_object();
	enter(&screen);
	while (!stopping) {
		sensors_add_debts(&sensors);
		draw(&screen, &sensors, history);
		if (fflush(stdout) != 0 || !--frames)
			break;
		wait_for_frame(&screen);
		sensors_free(&sensors);
		sensors_read(&sensors, argv + optind, argc - optind);
	}
	leave(&screen);
	sensors_free(&sensors);
	json_decref(history);
	return ctl_finish(EXIT_SUCCESS);
}
