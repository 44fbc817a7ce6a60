/* SPDX-License-Identifier: GPL-2.0-only */
/* scapctl top: the status with rates, each second. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/port.h"
#include "tools/ctl/commands.h"
#include "tools/status/screen.h"
#include "tools/status/sensors.h"

/* More lines than the screen has would scroll the first away, which matter most. */
static void draw(const struct screen *screen, const struct sensors *sensors, json_t *history)
{
	size_t lines = screen_free_lines(screen);
	size_t shown = SCAP_MIN(sensors->count, SCAP_MAX(lines / (SENSOR_LEAST_LINES + 1), 1));

	if (screen->in_use) {
		screen_clear();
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
			sensor_print(sensor, sensor_remember(history, sensor),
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
		if (option != 'n' || !screen_parse_frames(optarg, &frames))
			return ctl_misuse();
	}
	if (!sensors_read(&sensors, argv + optind, argc - optind)) {
		sensors_free(&sensors);
		return EXIT_FAILURE;
	}
	history = json_object();
	screen_enter(&screen, true);
	while (!screen_is_stopping()) {
		sensors_add_debts(&sensors);
		draw(&screen, &sensors, history);
		if (fflush(stdout) != 0 || !--frames)
			break;
		screen_wait_for_frame(&screen);
		sensors_free(&sensors);
		sensors_read(&sensors, argv + optind, argc - optind);
	}
	screen_leave(&screen);
	sensors_free(&sensors);
	json_decref(history);
	return ctl_finish(EXIT_SUCCESS);
}
