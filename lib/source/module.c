/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/source/module.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#define LIMIT_PATH "/sys/module/" SCAP_KMOD_NAME "/parameters/memory_limit"

bool scap_module_is_loaded(void)
{
	return access(SCAP_KMOD_PATH, F_OK) == 0;
}

static const char *remedy_for_open(void)
{
	if (errno == ENOENT || errno == ENODEV)
		return "; load the module with \"modprobe " SCAP_KMOD_NAME
		       "\" (on a new kernel, first \"dkms autoinstall\")";
	return errno == EPERM ? "; it needs CAP_NET_RAW in the initial user namespace" : "";
}

bool scap_module_open(struct scap_module *module, struct scap_error *error)
{
	int version;

	module->fd = open(SCAP_KMOD_PATH, O_RDWR | O_CLOEXEC);
	if (module->fd < 0)
		return scap_fail(error, "backend kmod: cannot open " SCAP_KMOD_PATH ": %m%s",
				 remedy_for_open());
	version = ioctl(module->fd, SCAP_IOC_VERSION, (unsigned long)SCAP_KMOD_VERSION);
	if (version == SCAP_KMOD_VERSION)
		return true;
	if (version < 0)
		scap_fail(error, "backend kmod: " SCAP_KMOD_PATH " does not answer: %m");
	else
		scap_fail(
			error,
			"backend kmod: the module speaks version %d and the library %d; install the module of this release, "
			"stop the captures that use it, then run \"rmmod " SCAP_KMOD_NAME
			" && modprobe " SCAP_KMOD_NAME "\"",
			version, SCAP_KMOD_VERSION);
	scap_module_close(module);
	return false;
}

bool scap_module_request(int fd, unsigned long request, const void *argument)
{
	while (ioctl(fd, request, argument) != 0)
		if (errno != EINTR)
			return false;
	return true;
}

static bool fail_to_allocate(const char *what, struct scap_error *error)
{
	if (errno == EDQUOT)
		return scap_fail(
			error,
			"backend kmod: %s would exceed the module's memory limit; ask for less memory, or raise " LIMIT_PATH,
			what);
	return scap_fail(error, "backend kmod: cannot set up %s: %m%s", what,
			 errno == ENOMEM ? "; ask for less memory" : "");
}

bool scap_module_set_up(struct scap_module *module, struct scap_kmod_setup *setup,
			struct scap_error *error)
{
	void *mapping;

	if (!scap_module_request(module->fd, SCAP_IOC_SETUP, setup))
		return fail_to_allocate("the capture", error);
	mapping = mmap(NULL, setup->layout.size, PROT_READ | PROT_WRITE, MAP_SHARED, module->fd, 0);
	if (mapping == MAP_FAILED)
		return scap_fail(error, "backend kmod: cannot map its memory: %m");
	module->mapping = mapping;
	module->layout = setup->layout;
	return true;
}

bool scap_module_set_rules(const struct scap_module *module, const struct scap_rules *rules,
			   struct scap_error *error)
{
	if (scap_module_request(module->fd, SCAP_IOC_RULES, rules))
		return true;
	if (errno == E2BIG)
		return scap_fail(
			error,
			"backend kmod: a BPF expression has over %d instructions, or all of them over %d steps",
			SCAP_KMOD_MAX_INSTRUCTIONS, SCAP_KMOD_MAX_STEPS);
	return fail_to_allocate("the filters", error);
}

bool scap_module_start(const struct scap_module *module, const char *name, struct scap_error *error)
{
	if (scap_module_request(module->fd, SCAP_IOC_START, NULL))
		return true;
	return errno == ENODEV ? scap_fail(error, "no such interface: %s", name) :
				 scap_fail(error, "cannot capture on %s: %m", name);
}

bool scap_module_check(const struct scap_module *module, struct scap_interface *interface,
		       struct scap_kmod_status *status, struct scap_error *error)
{
	if (!scap_module_request(module->fd, SCAP_IOC_STATUS, status))
		return scap_fail(error, "backend kmod: cannot query the capture: %m");
	if (status->link == SCAP_KMOD_LINK_CHANGED)
		return scap_interface_fail_changed(interface, error);
	scap_interface_note(interface, status->link == SCAP_KMOD_LINK_UP   ? SCAP_INTERFACE_UP :
				       status->link == SCAP_KMOD_LINK_DOWN ? SCAP_INTERFACE_DOWN :
									     SCAP_INTERFACE_GONE);
	return true;
}

void scap_module_close(struct scap_module *module)
{
	if (module->mapping)
		munmap(module->mapping, module->layout.size);
	if (module->fd >= 0)
		close(module->fd);
	*module = SCAP_MODULE_CLOSED;
}
