/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/source/cut_program.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/if_link.h>
#include <net/if.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#define EMBED(name)                                                                           \
	__asm__(".section .rodata\n.balign 8\n" #name "_start: .incbin \"" SCAP_BPF_DIRECTORY \
		"/" #name ".bpf.o\"\n" #name "_end:\n.previous");                             \
	extern const char name##_start[] __attribute__((visibility("hidden")));               \
	extern const char name##_end[] __attribute__((visibility("hidden")))

EMBED(cut_filter);
EMBED(cut_xdp);
EMBED(fanout);

static void *map(const struct bpf_object *object, const char *name, size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED,
			    bpf_object__find_map_fd_by_name(object, name), 0);

	return memory == MAP_FAILED ? NULL : memory;
}

static int keep_program(const struct bpf_object *object, const char *name)
{
	return fcntl(bpf_program__fd(bpf_object__find_program_by_name(object, name)),
		     F_DUPFD_CLOEXEC, 0);
}

/* Keeps what only one of the programs has. */
static bool keep_parts(struct scap_cut_program *program, const struct bpf_object *object)
{
	if (bpf_object__find_map_by_name(object, "scap_fanout")) {
		program->fanout = map(object, "scap_fanout", sizeof(*program->fanout));
		return program->fanout != NULL;
	}
	if (!bpf_object__find_map_by_name(object, "scap_members"))
		return true;
	program->members = map(object, "scap_members", sizeof(*program->members));
	/* The kernel empties a table of programs when its last descriptor closes. */
	if (program->members)
		program->next_fd = fcntl(bpf_object__find_map_fd_by_name(object, "scap_next"),
					 F_DUPFD_CLOEXEC, 0);
	if (program->next_fd >= 0)
		program->stub_fd = keep_program(object, "scap_stub");
	return program->stub_fd >= 0;
}

static bool keep(struct scap_cut_program *program, const struct bpf_object *object,
		 struct scap_error *error)
{
	*program = (struct scap_cut_program){
		.table = map(object, "scap_cuts", sizeof(*program->table)),
		.fd = -1,
		.link_fd = -1,
		.next_fd = -1,
		.stub_fd = -1,
	};
	if (program->table && keep_parts(program, object))
		program->fd = keep_program(object, "scap_main");
	if (program->fd >= 0)
		return true;
	scap_fail(error, "cannot map its table: %m");
	scap_cut_program_close(program);
	return false;
}

static bool load(struct scap_cut_program *program, const char *start, const char *end,
		 const char *rights, struct scap_error *error)
{
	/* libbpf would print pages about a missing privilege, which is an expected case. */
	libbpf_print_fn_t printer = libbpf_set_print(NULL);
	struct bpf_object *object =
		bpf_object__open_mem(start, (uintptr_t)end - (uintptr_t)start, NULL);
	int failure = object ? -bpf_object__load(object) : errno;
	bool loaded;

	libbpf_set_print(printer);
	if (failure == EACCES)
		rights = ": this kernel's verifier may accept it with CAP_PERFMON";
	loaded = failure ? scap_fail(error, "%s%s", strerror(failure),
				     failure == EPERM || failure == EACCES ? rights : "") :
			   keep(program, object, error);
	bpf_object__close(object);
	return loaded;
}

static bool attach(int socket_fd, int program_fd)
{
	return setsockopt(socket_fd, SOL_SOCKET, SO_ATTACH_BPF, &program_fd, sizeof(program_fd)) ==
	       0;
}

bool scap_cut_program_attach_socket(struct scap_cut_program *program, int socket_fd,
				    struct scap_error *error)
{
	if (!load(program, cut_filter_start, cut_filter_end, ": it needs CAP_BPF", error))
		return false;
	return attach(socket_fd, program->fd) || attach(socket_fd, program->stub_fd) ||
	       scap_fail(error, "cannot attach it: %m");
}

bool scap_cut_program_load_fanout(struct scap_cut_program *program, struct scap_error *error)
{
	struct scap_error why_not;

	return load(program, fanout_start, fanout_end, ": it needs CAP_BPF", &why_not) ||
	       scap_fail(error, "no eBPF fanout: %s", why_not.text);
}

static int link_xdp(const struct scap_cut_program *program, const char *interface, uint32_t mode)
{
	struct bpf_link_create_opts options = { .sz = sizeof(options), .flags = mode };

	return bpf_link_create(program->fd, (int)if_nametoindex(interface), BPF_XDP, &options);
}

bool scap_cut_program_attach_xdp(struct scap_cut_program *program, const char *interface,
				 struct scap_error *error)
{
	if (!program->table && !load(program, cut_xdp_start, cut_xdp_end,
				     ": it needs CAP_BPF and CAP_NET_ADMIN", error))
		return false;
	if (program->link_fd >= 0)
		close(program->link_fd);
	program->link_fd = link_xdp(program, interface, XDP_FLAGS_DRV_MODE);
	program->generic = program->link_fd < 0 && errno != EBUSY && errno != EEXIST;
	if (program->generic)
		program->link_fd = link_xdp(program, interface, XDP_FLAGS_SKB_MODE);
	if (program->link_fd >= 0)
		return true;
	return errno == EBUSY || errno == EEXIST ?
		       scap_fail(error, "another XDP program is attached") :
		       scap_fail(error, "%m");
}

void scap_cut_program_close(struct scap_cut_program *program)
{
	if (!program->table)
		return;
	if (program->link_fd >= 0)
		close(program->link_fd);
	if (program->fd >= 0)
		close(program->fd);
	if (program->next_fd >= 0)
		close(program->next_fd);
	if (program->stub_fd >= 0)
		close(program->stub_fd);
	if (program->members)
		munmap(program->members, sizeof(*program->members));
	if (program->fanout)
		munmap(program->fanout, sizeof(*program->fanout));
	program->members = NULL;
	program->fanout = NULL;
	munmap(program->table, sizeof(*program->table));
	program->table = NULL;
}
