/* SPDX-License-Identifier: GPL-2.0-only */
/* The doctor's look at this process's rights and the kernel's back ends. */
#include <linux/capability.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/source/cut_program.h"
#include "lib/source/module.h"
#include "tools/doctor/doctor.h"

static bool has_capability(int number)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

	return syscall(SYS_capget, &header, sets) == 0 &&
	       sets[CAP_TO_INDEX(number)].effective & CAP_TO_MASK(number);
}

static void grant(const char *name)
{
	doctor_hint("add CAP_%s to the service's AmbientCapabilities and CapabilityBoundingSet, "
		    "or use docker run --cap-add %s, or start the engine as root",
		    name, name);
}

static void check_filter(struct doctor *doctor, int fd)
{
	struct scap_cut_program program = { 0 };
	struct scap_error why_not;

	if (scap_cut_program_attach_socket(&program, fd, &why_not)) {
		doctor_find(doctor, FINDING_OK, "backend", "afpacket, cutting flows with eBPF");
	} else {
		doctor_find(doctor, FINDING_WARNING, "backend",
			    "afpacket would cut flows in user space: no eBPF filter (%s)",
			    why_not.text);
		if (has_capability(CAP_BPF))
			doctor_hint("boot Linux 5.12 or later, with BTF");
		else
			grant("BPF");
	}
	scap_cut_program_close(&program);
}

static void check_module(struct doctor *doctor)
{
	bool needed = doctor->options.backend == SCAP_BACKEND_KMOD;
	struct scap_module module = SCAP_MODULE_CLOSED;
	struct scap_error why_not;

	if (!scap_module_is_loaded()) {
		doctor_find(doctor, needed ? FINDING_FAILURE : FINDING_NOTE, "backend",
			    "kmod: the module is not loaded%s", needed ? "" : "; it is optional");
		doctor_hint("install it with DKMS, then run: modprobe " SCAP_KMOD_NAME);
	} else if (scap_module_open(&module, &why_not)) {
		doctor_find(doctor, FINDING_OK, "backend", "kmod, which auto prefers");
		scap_module_close(&module);
	} else {
		doctor_find(doctor, needed ? FINDING_FAILURE : FINDING_WARNING, "backend", "%s",
			    why_not.text);
		if (has_capability(CAP_NET_RAW))
			doctor_hint("install this release's module with DKMS, and load it again");
		else
			grant("NET_RAW");
	}
}

static void check_capability(struct doctor *doctor, int number, const char *name,
			     enum finding if_missing, const char *purpose)
{
	bool held = has_capability(number);

	doctor_find(doctor, held ? FINDING_OK : if_missing, "rights", "%sCAP_%s, %s",
		    held ? "" : "no ", name, purpose);
	if (!held)
		grant(name);
}

void doctor_check_host(struct doctor *doctor)
{
	const struct scap_options *options = &doctor->options;
	/* With protocol 0 and no interface it receives nothing. */
	int fd = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0);

	if (fd >= 0) {
		doctor_find(doctor, FINDING_OK, "rights", "CAP_NET_RAW, to capture");
	} else {
		doctor_find(doctor, FINDING_FAILURE, "rights",
			    "cannot open a packet socket, which needs CAP_NET_RAW: %m");
		grant("NET_RAW");
	}
	check_capability(doctor, CAP_SYS_NICE, "SYS_NICE", FINDING_NOTE,
			 "to drain the ring ahead of a busy engine");
	if (options->backend == SCAP_BACKEND_XDP)
		check_capability(doctor, CAP_NET_ADMIN, "NET_ADMIN", FINDING_FAILURE,
				 "to attach XDP");
	else if (options->disable_offloading)
		check_capability(doctor, CAP_NET_ADMIN, "NET_ADMIN", FINDING_WARNING,
				 "to turn the card's offloads off");
	doctor->disables_offloads = options->disable_offloading && has_capability(CAP_NET_ADMIN);
	if (fd >= 0 && options->kernel_filter && options->backend != SCAP_BACKEND_KMOD)
		check_filter(doctor, fd);
	if (options->backend == SCAP_BACKEND_AUTO || options->backend == SCAP_BACKEND_KMOD)
		check_module(doctor);
	if (fd >= 0)
		close(fd);
}
