/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Mends a fault of QEMU's emulation, for the test guests only.
 *
 * Linux patches running code behind a passing breakpoint. If one processor translates that code
 * just as the other removes the breakpoint, QEMU (7.2 often, 10.0 rarely) keeps the translation,
 * and the kernel hangs, or dies with "Oops: int3" at an address that holds none.
 */
#include <linux/ftrace.h>
#include <linux/kdebug.h>
#include <linux/module.h>
#include <linux/notifier.h>
#include <linux/version.h>

#define BREAKPOINT 0xcc

/* A breakpoint that really stays in memory uses these up at once, and is left to the kernel. */
static atomic_t retries_left = ATOMIC_INIT(10000);

/*
 * Any write makes QEMU translate the code again. This one changes nothing, and is atomic in case
 * the byte is being patched. Interrupts are off, and write_cr0() would refuse to lift the
 * protection.
 */
static void rewrite(unsigned long code)
{
	unsigned long usual = native_read_cr0();

	asm volatile("mov %1, %%cr0; lock orb $0, (%0); mov %2, %%cr0"
		     :
		     : "r"(code), "r"(usual & ~X86_CR0_WP), "r"(usual)
		     : "cc", "memory");
}

static bool mend_if_stale(struct pt_regs *trap)
{
	unsigned long code = trap->ip - 1;

	if (user_mode(trap) || READ_ONCE(*(const u8 *)code) == BREAKPOINT)
		return false;
	rewrite(code);
	return true;
}

#if defined(CONFIG_KPROBES) && LINUX_VERSION_CODE < KERNEL_VERSION(6, 3, 0)

#if LINUX_VERSION_CODE < KERNEL_VERSION(5, 11, 0)
#define ftrace_regs pt_regs
#define ftrace_get_regs(registers) (registers)
#endif

/* Here kprobes itself retries such a trap, for ever, and tells no notifier. */
static void notrace before_retry(unsigned long function, unsigned long caller,
				 struct ftrace_ops *hook, struct ftrace_regs *call)
{
	mend_if_stale((struct pt_regs *)ftrace_get_regs(call)->di);
}

static int hook_kprobes(void)
{
	static struct ftrace_ops hook = { .func = before_retry, .flags = FTRACE_OPS_FL_SAVE_REGS };
	unsigned char name[] = "kprobe_int3_handler";

	return ftrace_set_filter(&hook, name, sizeof(name) - 1, 0) ?:
								     register_ftrace_function(&hook);
}

#else

static int hook_kprobes(void)
{
	return 0;
}

#endif

/* The next patch can put a breakpoint there between a stale trap and this look at it. */
static int retry_if_stale(struct notifier_block *block, unsigned long event, void *details)
{
	struct pt_regs *trap = ((struct die_args *)details)->regs;

	if (event != DIE_INT3 || user_mode(trap) ||
	    (!mend_if_stale(trap) && atomic_dec_if_positive(&retries_left) < 0))
		return NOTIFY_DONE;
	trap->ip--;
	return NOTIFY_STOP;
}

static int __init stale_traps_init(void)
{
	static struct notifier_block notifier = { .notifier_call = retry_if_stale };

	return hook_kprobes() ?: register_die_notifier(&notifier);
}

module_init(stale_traps_init);

MODULE_DESCRIPTION("Retries breakpoints that exist only in QEMU's translations");
MODULE_LICENSE("GPL");
